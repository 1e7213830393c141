"""The `mublasltrt_entry` of a public function: check the arguments, call it, deliver results."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.discardable import ENTRY, ONLY_DISPATCHES
from mublaslt_passes.ir.functions import (
    Entry,
    entry_block,
    entry_functions,
    function_type,
    uncalled_entries,
)
from mublaslt_passes.ir.traversal import children, symbol_name
from mublaslt_passes.ir.types import element_bytes, packed_type, strided_type
from mublaslt_passes.module_pass import LoweringPass
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import ARRAY, PTR
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.memory import allocate, allocate_result, store
from mublaslt_passes.target.runtime_calls.support import Body, Support


class AddEntryPoints(LoweringPass):
    """Gives each marked function NAME a `mublaslt_entry_NAME`, for `mublasltrt_invoke`.

    It checks and unpacks the arguments, and delivers the results. A sole entry takes the place
    of its function.
    """

    name = "mublaslt-add-entry-points"

    def run(self, module: ir.Operation) -> None:
        uncalled = uncalled_entries(module)
        with Support(module) as support:
            for function in entry_functions(module):
                _add_entry(function, function in uncalled, support, self.is_for_device(module))


def _add_entry(
    function: ir.Operation, is_uncalled: bool, support: Support, on_device: bool
) -> None:
    signature = Entry.of(function)
    absorbs = signature.sole and is_uncalled and len(function.regions[0].blocks) == 1
    name, declared = symbol_name(function), function_type(function)
    pointer, i32 = ir.Type.parse(PTR), ir.IntegerType.get_signless(32)
    with ir.InsertionPoint.after(function), function.location:
        entry = builder.function(abi.ENTRY_PREFIX + name, [pointer, pointer, i32], [i32])
    for key in (ENTRY, ONLY_DISPATCHES):
        if key in function.attributes:
            entry.attributes[key] = function.attributes[key]
    del function.attributes[ENTRY]
    block = entry_block(entry)
    with ir.InsertionPoint(block), function.location:
        _, given, count = block.arguments
        wanted = len(declared.inputs)
        message = f"@{name} takes {wanted} argument{'s' * (wanted != 1)}"
        builder.require_equal(count, builder.constant(wanted, i32), message)
        arguments = [
            _argument(given, index, of_type, index in signature.written, support)
            for index, of_type in enumerate(declared.inputs)
        ]
        if absorbs:
            returned = _absorb(function, arguments)
        else:
            returned = builder.call(name, declared.results, *arguments)
        for index, result in enumerate(returned or [arguments[i] for i in signature.written]):
            if index not in signature.placed:
                _deliver(result, index, support, on_device)
        builder.do("func.return", builder.constant(0, i32))


def _absorb(function: ir.Operation, arguments: list[ir.Value]) -> list[ir.Value]:
    """LLVM takes quadratic time over a call with a model's thousands of parameters."""
    for parameter, argument in zip(entry_block(function).arguments, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    *body, terminator = children(function)
    for op in body:
        ir.InsertionPoint.current.block.append(op)
    returned = list(terminator.operands)
    function.erase()
    return returned


def _argument(
    given: ir.Value, index: int, of_type: ir.Type, written: bool, support: Support
) -> ir.Value:
    memref = of_type if isinstance(of_type, ir.MemRefType) else None
    element = of_type if memref is None else memref.element_type
    shape = [] if memref is None else [max(size, -1) for size in memref.shape]

    def write(body: Body, names: list[str]) -> list[str]:
        array = body.value(
            f"llvm.getelementptr {names[0]}[{names[1]}] : ({PTR}, i32) -> {PTR}, {ARRAY}"
        )
        expected = arrays.store_arrays(body, [arrays.View(body.null(), element, shape, shape)])
        status = body.runtime("argument_check", body.call, names[1], array, expected)
        view = arrays.load_array(body, array, element, len(shape))
        if memref is None:
            # After a failed check the data may be anything, so any readable address stands in.
            good = body.value(f"arith.cmpi eq, {status}, {body.constant(0, 'i32')} : i32")
            address = body.value(f"llvm.select {good}, {view.data}, {expected} : i1, {PTR}")
            return [arrays.load_scalar(body, address, element)]
        if memref == packed_type(memref) and not written:
            data = body.runtime("packed", body.call, array, min(element_bytes(element), 8))
            view = arrays.packed_view(body, data, element, view.sizes)
        elif memref != strided_type(memref) or written:
            original, view = view, allocate(body, memref, view.sizes)
            arrays.copy(body, original, view)
        return [arrays.memref_of_view(body, view, memref)]

    return support.call("argument", [given, index], [of_type], write, key=written)[0]


def _deliver(result: ir.Value, index: int, support: Support, on_device: bool) -> None:
    def write(body: Body, names: list[str]) -> None:
        view = arrays.view_of(body, names[0], result.type)
        data = allocate_result(
            body, names[1], arrays.packed_view(body, body.null(), view.element, view.sizes)
        )
        if isinstance(result.type, ir.MemRefType):
            arrays.copy(body, view, arrays.packed_view(body, data, view.element, view.sizes))
            return
        allocated = body.value(f'llvm.icmp "ne" {data}, {body.null()} : {PTR}')
        body.do(f"scf.if {allocated} {{")
        store(body, view, data, on_device)
        body.do("}")

    support.call("deliver", [result, index], [], write)
