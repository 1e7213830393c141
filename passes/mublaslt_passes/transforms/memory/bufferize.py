"""From tensors to memrefs, by one-shot bufferization."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import ENTRY
from mublaslt_passes.ir.functions import Entry, entry_block, mark_arguments, program_functions
from mublaslt_passes.ir.linalg_view import read_structured
from mublaslt_passes.ir.traversal import describe_location, run_passes, walk
from mublaslt_passes.module_pass import ModulePass

_ONE_SHOT = (
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map "
    "unknown-type-conversion=identity-layout-map}"
)


class Bufferize(ModulePass):
    """Runs one-shot bufferization, which may write only the tensor arguments that are in place.

    Each intermediate gets a buffer of its own, which `--mublaslt-plan-memory` then places.
    """

    name = "mublaslt-bufferize"

    def run(self, module: ir.Operation) -> None:
        for op in walk(module, {"tensor.reshape"}):
            _expand_reshape(op)
        run_passes(
            module,
            "convert-elementwise-to-linalg",
            "convert-tensor-to-linalg",
            "resolve-ranked-shaped-type-result-dims",
            "canonicalize",
            "cse",
        )
        for op in walk(module, {"tensor.collapse_shape"}):
            _replace_if_empty(op)
        for op in walk(module, {"linalg.map", "linalg.generic", "linalg.reduce"}):
            _copy_needed_destinations(op)
        for op in walk(module, {"tensor.empty"}):
            _give_each_user_its_own(op)
        for function in program_functions(module):
            arguments = entry_block(function).arguments
            tensors = [i for i, argument in enumerate(arguments) if shaped.is_tensor(argument)]
            in_place = Entry.of(function).in_place if ENTRY in function.attributes else ()
            for writable in (False, True):
                chosen = [i for i in tensors if (i in in_place) == writable]
                flag = ir.BoolAttr.get(writable)
                mark_arguments(function, chosen, "bufferization.writable", flag)
        try:
            run_passes(module, "empty-tensor-to-alloc-tensor", _ONE_SHOT)
        except CompileError as error:
            raise _naming_the_op(error, module) from None
        run_passes(module, "resolve-ranked-shaped-type-result-dims", "canonicalize", "cse")


def _naming_the_op(error: CompileError, module: ir.Operation) -> CompileError:
    """Upstream tells only where the op is that it could not bufferize."""
    for op in walk(module) if "op was not bufferized" in str(error) else ():
        types = [value.type for value in (*op.operands, *op.results)]
        has_tensors = any(isinstance(t, ir.RankedTensorType | ir.UnrankedTensorType) for t in types)
        if has_tensors and not op.name.startswith("bufferization."):
            where = describe_location(op.location)
            return CompileError(f"{where}: cannot compile {op.name} on tensors")
    return error


def _replace_if_empty(collapse: ir.Operation) -> None:
    """Upstream gives an invalid type to a size of 0 that is joined with a dynamic one."""
    source, result = collapse.operands[0], collapse.result.type
    if 0 not in source.type.shape:
        return
    with ir.InsertionPoint(collapse), collapse.location:
        sizes = builder.collapsed_dynamic_sizes(collapse)
        builder.replace(collapse, builder.build("tensor.empty", result, *sizes))


def _copy_needed_destinations(op: ir.Operation) -> None:
    """Upstream keeps the contents of `outs` only for a generic whose body reads them.

    A map's body can read them too, and an element that no iteration writes stays as it was.
    """
    structured = read_structured(op) if len(op.results) else None
    if structured is None:
        return
    for number in range(structured.input_count, len(structured.operands)):
        destination = structured.operands[number]
        if structured.reads(number):
            is_lost = op.name == "linalg.map"
        else:
            is_lost = not structured.sweeps_all(structured.indices[number])
        if is_lost:
            with ir.InsertionPoint(op), op.location:
                name, of_type = "bufferization.alloc_tensor", destination.type
                copy = builder.build(name, of_type, destination, operandSegmentSizes=[0, 1, 0])
            op.operands[number] = copy


def _give_each_user_its_own(empty: ir.Operation) -> None:
    """Undoes CSE, so that each buffer lives only from its writer to its last reader."""
    for owner, position in [(use.owner, use.operand_number) for use in empty.result.uses]:
        owner.operands[position] = empty.clone(ir.InsertionPoint(owner)).result
    empty.erase()


def _expand_reshape(op: ir.Operation) -> None:
    """Spells a reshape as a collapse and an expand, so that its sizes never go through memory."""
    source, result = op.operands[0], op.result.type
    if not (shaped.is_tensor(source) and shaped.is_tensor(op.result)):
        return
    with ir.InsertionPoint(op), op.location:
        reshaped = shaped.reshape(source, result, builder.reshape_sizes(op))
    builder.replace(op, reshaped)
