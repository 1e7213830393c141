"""Every pass, by the name that it has on the command line."""

from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.conversion.to_runtime.ops.convert import ConvertMublasltToRuntime
from mublaslt_passes.kernels import OutlineKernels
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.transforms.emulation import ExpandEmulation
from mublaslt_passes.transforms.legalize import Legalize
from mublaslt_passes.transforms.siblings.batch import BatchSiblings
from mublaslt_passes.transforms.siblings.join import JoinSiblings
from mublaslt_passes.transforms.structured import ExpandStructured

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
