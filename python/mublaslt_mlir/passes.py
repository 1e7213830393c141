"""Our passes. Give one to `PassManager.add`, or call its `run` on a module's operation."""

from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.conversion.to_runtime.ops.convert import ConvertMublasltToRuntime
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.transforms.structured import ExpandStructured

__all__ = ["ConvertLinalgToMublaslt", "ConvertMublasltToRuntime", "ExpandStructured", "Pipeline"]
