"""From a bufferized program to the LLVM dialect, with an entry for each public function."""

from __future__ import annotations

from collections.abc import Mapping

from mlir import ir

from mublaslt_passes.conversion.to_llvm import convert_to_llvm
from mublaslt_passes.conversion.to_loops import lower_leftovers
from mublaslt_passes.conversion.to_runtime.entry_points import add_entry
from mublaslt_passes.conversion.to_runtime.failures import return_on_failure
from mublaslt_passes.conversion.to_runtime.memory import lower_memory
from mublaslt_passes.conversion.to_runtime.ops.convert import lower_ops
from mublaslt_passes.conversion.to_runtime.ops.description import Description
from mublaslt_passes.conversion.to_runtime.ops.launch import pack_operands
from mublaslt_passes.conversion.to_runtime.results import place_results
from mublaslt_passes.ir.functions import only_dispatches, program_functions, referenced_functions
from mublaslt_passes.ir.signature import Signature
from mublaslt_passes.ir.traversal import run_passes, symbol_name, walk
from mublaslt_passes.ir.type_limits import check_elements
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls.support import UNOPTIMIZED, Support
from mublaslt_passes.target.targets import capabilities
from mublaslt_passes.transforms.guards.scalars import ACCESSES, guard_scalars
from mublaslt_passes.transforms.guards.shapes import drop_needless_asserts
from mublaslt_passes.transforms.memory.buffers import prepare_buffers
from mublaslt_passes.transforms.memory.frozen import FrozenWeights
from mublaslt_passes.transforms.memory.layouts import relax_layouts
from mublaslt_passes.transforms.memory.plan.offsets import plan_memory, release_carried_buffers


def lower_program(
    module: ir.Operation, signatures: Mapping[str, Signature], target: str, entries_only: bool
) -> None:
    """With `entries_only`, the public functions need not stay callable as they are."""
    on_device = capabilities(target).device_memory
    check_elements(module)
    for function in program_functions(module):
        prepare_buffers(function)
    release_carried_buffers(module)
    lower_leftovers(module, target, on_device)
    drop_needless_asserts(module)
    for launch in walk(module, {"mublaslt.launch"}):
        pack_operands(launch)
    flags = _module_flags(module, signatures)
    support = Support(module)
    frozen = FrozenWeights(module, support, on_device)
    referenced = referenced_functions(module)
    computing = {symbol_name(f) for f in program_functions(module) if not only_dispatches(f)}
    computing |= {abi.ENTRY_PREFIX + name for name in computing}
    for function in program_functions(module):
        signature = signatures.get(symbol_name(function))
        placed: set[int] = set()
        # A function that the program also calls keeps the layouts and memory that callers expect.
        is_called = symbol_name(function) in referenced
        if signature is not None and not is_called:
            frozen.prepare(function, signature.written)
            relax_layouts(function, signature.written, support)
            placed = place_results(function, support)
        plan_memory(function)
        guard_scalars(function)
        lower_memory(function, support, on_device)
        if signature is not None:
            absorbs = entries_only and not is_called and len(function.regions[0].blocks) == 1
            add_entry(function, signature, placed, support, on_device, absorbs)
    description = Description(support)
    lower_ops(module, description)

    run_passes(module, "convert-scf-to-cf")
    functions = program_functions(module)
    names = {symbol_name(function) for function in functions}
    for function in functions:
        computes = symbol_name(function) in computing
        return_on_failure(function, names, support, after_each_call=computes)
        if not computes:
            function.attributes["passthrough"] = ir.Attribute.parse(UNOPTIMIZED)
    description.finish(target, flags)
    convert_to_llvm(module)


def _module_flags(module: ir.Operation, signatures: Mapping[str, Signature]) -> int:
    # A replayed graph would skip what the CPU does between launches. Unlike in `only_dispatches`,
    # loops and branches do no harm here: without an access they depend only on the arguments.
    works_on_the_cpu = any(
        walk(function, {*ACCESSES, "func.call", "func.call_indirect", "vector.print"})
        for function in program_functions(module)
    )
    has_scalar_results = any(
        not isinstance(result, ir.ShapedType) for s in signatures.values() for result in s.results
    )
    replayable = not (works_on_the_cpu or has_scalar_results)
    return abi.MODULE_READS_ARGUMENTS_ONLY | (abi.MODULE_REPLAYABLE if replayable else 0)
