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

    It checks and unpacks the arguments, and delivers the results. If it had to copy an argument
    that is in place, it copies that back. A sole entry takes the place of its function.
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
        copied = set(signature.written) - set(signature.in_place)
        arguments = [
            _argument(given, index, of_type, index in copied, support)
            for index, of_type in enumerate(declared.inputs)
        ]
        if signature.in_place:
            _check_in_place(given, count, signature.in_place, support)
        if absorbs:
            returned = _absorb(function, arguments)
        else:
            returned = builder.call(name, declared.results, *arguments)
        for index, result in enumerate(returned or [arguments[i] for i in signature.written]):
            if index not in signature.placed and index not in signature.tied:
                _deliver(result, signature.delivered_as(index), support, on_device)
        for index in signature.in_place:
            _write_back(arguments[index], given, index, support)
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
        array = _array_at(body, *names)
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
        elif written:
            view = _copied(body, view, memref)
        elif memref != strided_type(memref):
            view = _laid_out(body, view, memref)
        return [arrays.memref_of_view(body, view, memref)]

    return support.call("argument", [given, index], [of_type], write, key=written)[0]


def _array_at(body: Body, first: str, index: str) -> str:
    return body.value(f"llvm.getelementptr {first}[{index}] : ({PTR}, i32) -> {PTR}, {ARRAY}")


def _copied(body: Body, view: arrays.View, of_type: ir.MemRefType) -> arrays.View:
    copy = allocate(body, of_type, view.sizes)
    arrays.copy(body, view, copy)
    return copy


def _laid_out(body: Body, view: arrays.View, of_type: ir.MemRefType) -> arrays.View:
    """The view itself if it has the strides that the type fixes, and otherwise a copy."""
    fits = body.constant(1, "i1")
    for given, stride in zip(view.strides, of_type.get_strides_and_offset()[0], strict=True):
        if stride != ir.ShapedType.get_dynamic_stride_or_offset():
            equal = body.value(f"arith.cmpi eq, {given}, {body.constant(stride)} : i64")
            fits = body.value(f"arith.andi {fits}, {equal} : i1")
    types = ", ".join([PTR, *["i64"] * of_type.rank])

    def give(chosen: arrays.View) -> None:
        body.do(f"scf.yield {', '.join([chosen.data, *map(body.i64, chosen.strides)])} : {types}")

    name = body.value(f"scf.if {fits} -> ({types}) {{", 1 + of_type.rank)
    give(view)
    body.do("} else {")
    give(_copied(body, view, of_type))
    body.do("}")
    data, *strides = (f"{name}#{number}" for number in range(1 + of_type.rank))
    return arrays.View(data, view.element, view.sizes, strides)


def _check_in_place(
    given: ir.Value, count: ir.Value, in_place: tuple[int, ...], support: Support
) -> None:
    def write(body: Body, names: list[str]) -> None:
        listed = body.slots("i32", len(in_place))
        for place, index in enumerate(in_place):
            slot = body.value(f"llvm.getelementptr {listed}[{place}] : ({PTR}) -> {PTR}, i32")
            body.do(f"llvm.store {body.constant(index, 'i32')}, {slot} : i32, {PTR}")
        body.runtime("in_place_check", body.call, *names, listed, len(in_place))

    support.call("in_place_check", [given, count], [], write, key=in_place)


def _write_back(memref: ir.Value, given: ir.Value, index: int, support: Support) -> None:
    """The runtime does nothing if the function worked on the argument itself."""

    def write(body: Body, names: list[str]) -> None:
        updated = arrays.store_arrays(body, [arrays.view_of_memref(body, names[0], memref.type)])
        body.runtime("copy", body.call, updated, _array_at(body, *names[1:]))

    support.call("write_back", [memref, given, index], [], write)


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
