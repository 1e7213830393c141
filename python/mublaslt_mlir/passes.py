"""Our passes. Give one to `PassManager.add`, or call its `run` on a module's operation."""

from mublaslt_passes.convert_linalg import ConvertLinalgToMublaslt
from mublaslt_passes.lowering.convert_runtime import ConvertMublasltToRuntime
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.structured import ExpandStructured

__all__ = ["ConvertLinalgToMublaslt", "ConvertMublasltToRuntime", "ExpandStructured", "Pipeline"]
