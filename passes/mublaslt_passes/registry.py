"""Every pass, by the name that it has on the command line."""

from mublaslt_passes.batch_siblings import BatchSiblings
from mublaslt_passes.convert_linalg import ConvertLinalgToMublaslt
from mublaslt_passes.emulation import ExpandEmulation
from mublaslt_passes.join_siblings import JoinSiblings
from mublaslt_passes.kernels import OutlineKernels
from mublaslt_passes.legalize import Legalize
from mublaslt_passes.lowering.convert_runtime import ConvertMublasltToRuntime
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.structured import ExpandStructured

PASSES: dict[str, type[ModulePass]] = {
    each.name: each
    for each in (
        ExpandStructured,
        ConvertLinalgToMublaslt,
        BatchSiblings,
        JoinSiblings,
        ExpandEmulation,
        Legalize,
        OutlineKernels,
        ConvertMublasltToRuntime,
        Pipeline,
    )
}
