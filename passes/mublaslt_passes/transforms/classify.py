"""The pass that finds out what the CPU itself does in a call."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_passes.ir.discardable import MODULE_FLAGS, ONLY_DISPATCHES
from mublaslt_passes.ir.effects import ACCESSES
from mublaslt_passes.ir.functions import Entry, entry_functions, function_type, program_functions
from mublaslt_passes.ir.traversal import children, walk
from mublaslt_passes.module_pass import LoweringPass, profile_option
from mublaslt_passes.target import abi, profiles

_MEMREF_BOOKKEEPING = (
    "alloc dealloc copy dim get_global cast subview view collapse_shape expand_shape "
    "reinterpret_cast extract_strided_metadata"
)
_BOOKKEEPING = (
    *("arith.", "index.", "mublaslt.", "cf.assert", "func.return"),
    *(f"memref.{name}" for name in _MEMREF_BOOKKEEPING.split()),
)
# A replayed graph would skip these. Loops and branches do no harm: without an access they depend
# only on the arguments.
_WORK_ON_THE_CPU = {*ACCESSES, "func.call", "func.call_indirect", "vector.print"}


@dataclasses.dataclass(frozen=True)
class ClassifyFunctions(LoweringPass):
    """Marks the functions that only dispatch work, and says if a device graph may replay a call.

    It must run before the passes that add calls of the runtime.
    """

    name = "mublaslt-classify-functions"

    profile: str = profile_option()

    def run(self, module: ir.Operation) -> None:
        functions = program_functions(module)
        for function in filter(_only_dispatches, functions):
            function.attributes[ONLY_DISPATCHES] = ir.UnitAttr.get()
        results = (t for entry in entry_functions(module) for t in function_type(entry).results)
        updates = any(Entry.of(entry).in_place for entry in entry_functions(module))
        flags = 0 if updates else abi.MODULE_READS_ARGUMENTS_ONLY
        if all(isinstance(result, ir.ShapedType) for result in results) and not any(
            walk(function, _WORK_ON_THE_CPU) for function in functions
        ):
            flags |= abi.MODULE_REPLAYABLE
        if not profiles.resolve(self.target_of(module) or "host", self.profile).graphs:
            flags |= abi.MODULE_AVOIDS_GRAPHS
        module.attributes[MODULE_FLAGS] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), flags)


def _only_dispatches(function: ir.Operation) -> bool:
    """Whether it only works out sizes and views, and has the runtime do the rest in one line."""
    return len(function.regions[0].blocks) == 1 and all(
        op.name.startswith(_BOOKKEEPING) and not op.regions for op in children(function)
    )
