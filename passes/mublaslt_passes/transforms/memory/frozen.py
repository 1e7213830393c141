"""Has the work on weights that never change done once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_dialect.interfaces import Effect
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.discardable import FROZEN
from mublaslt_passes.ir.effects import PLAIN_VIEWS, accesses, is_library_call
from mublaslt_passes.ir.functions import (
    Entry,
    argument_attributes,
    entry_block,
    uncalled_entries,
    update_function_type,
)
from mublaslt_passes.ir.lifetimes import Lifetime, lifetimes
from mublaslt_passes.ir.traversal import (
    ancestor_in,
    children,
    defining_op,
    matmuls_in,
    symbol_name,
    users,
)
from mublaslt_passes.ir.types import element_bytes, packed_type, static_bytes, strided_type
from mublaslt_passes.module_pass import LoweringPass
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Body, Support

# What is kept may be padded, but not widened: weights are narrow so that they fit.
_MOST_GROWTH = 1.25


class FreezeWeights(LoweringPass):
    """Marks each matmul whose B is constant or frozen, so that the runtime packs it once.

    On a device, a kernel that makes a weight from frozen data alone runs only in the first call.
    """

    name = "mublaslt-freeze-weights"

    def run(self, module: ir.Operation) -> None:
        with Support(module) as support:
            frozen = _FrozenWeights(module, support, self.is_for_device(module))
            for function in uncalled_entries(module):
                frozen.prepare(function, Entry.of(function).written)
                update_function_type(function)


class _FrozenWeights:
    """Constants, and the arguments that the user has declared frozen."""

    def __init__(self, module: ir.Operation, support: Support, on_device: bool) -> None:
        self._support, self._on_device = support, on_device
        self._numbers = itertools.count()
        self._constants = {
            symbol_name(op)
            for op in children(module)
            if op.name == "memref.global" and "constant" in op.attributes
        }
        # The source's own promise is about the caller's array. A device may be given a copy of
        # that, at an address which the next array's copy gets too.
        for matmul in matmuls_in(module) if on_device else ():
            if "frozen_b" in matmul.attributes:
                del matmul.attributes["frozen_b"]

    def prepare(self, function: ir.Operation, written: tuple[int, ...]) -> None:
        """Marks each matmul whose B is frozen. On a device, a kernel that makes one runs once."""
        attributes, block = argument_attributes(function), entry_block(function)
        frozen = {
            argument
            for index, argument in enumerate(block.arguments)
            if FROZEN in attributes[index] and index not in written
        }

        def is_frozen(memref: ir.Value) -> bool:
            while (op := defining_op(memref)) and op.name in PLAIN_VIEWS and len(op.operands) == 1:
                memref = op.operands[0]
            if op is not None and op.name == "memref.get_global":
                return op.attributes["name"].value in self._constants
            return memref in frozen

        for buffer in lifetimes(block) if self._on_device else ():
            if launch := _only_writer(buffer.alloc.result, is_frozen):
                frozen.add(self._fill_once(buffer, launch))
        for matmul in matmuls_in(function):
            if is_frozen(matmul.b):
                matmul.attributes["frozen_b"] = ir.UnitAttr.get()

    def _fill_once(self, buffer: Lifetime, launch: ir.Operation) -> ir.Value:
        """Replaces the buffer by one that the runtime keeps, and says whether to fill."""
        sources, of_type = launch.opview.inputs, buffer.alloc.result.type
        packed_types = [source.type for source in sources]
        # Otherwise the entry would pack an argument that has other strides, in every call.
        for source in sources:
            is_its_own = defining_op(source) is None and users(source) == [launch]
            if is_its_own and source.type == packed_type(source.type):
                source.set_type(strided_type(source.type))

        def write(body: Body, names: list[str]) -> list[str]:
            number, items, *memrefs = names
            pairs = zip(memrefs, sources, strict=True)
            views = [arrays.view_of_memref(body, name, source.type) for name, source in pairs]
            given, answer = arrays.store_arrays(body, views), body.slots("i32")
            size = static_bytes(of_type)
            data = body.runtime("prepared", body.call, number, given, len(views), size, answer)
            needs_filling = body.value(f"llvm.load {answer} : {abi.PTR} -> i32")
            times = body.value(f"arith.index_cast {needs_filling} : i32 to index")
            blocks = body.value(f"arith.muli {items}, {times} : index")
            inputs = [
                name if source.type == wanted else _packed_if(body, needs_filling, each, wanted)
                for name, source, each, wanted in zip(
                    memrefs, sources, views, packed_types, strict=True
                )
            ]
            return [arrays.packed_memref(body, data, of_type, of_type.shape), blocks, *inputs]

        with ir.InsertionPoint(launch), launch.location:
            number, items = next(self._numbers), launch.opview.items
            kept, launch.operands[0], *inputs = self._support.call(
                "prepared", [number, items, *sources], [of_type, items.type, *packed_types], write
            )
        for position, source in enumerate(inputs, start=2):
            launch.operands[position] = source
        with ir.InsertionPoint.after(buffer.last_user), launch.location:
            builder.do("memref.dealloc", kept)
        builder.replace(buffer.alloc, kept)
        return kept


def _packed_if(body: Body, flag: str, view: arrays.View, of_type: ir.MemRefType) -> str:
    """The view as a packed memref, which may be read only if `flag` is not 0."""
    given = arrays.store_arrays(body, [view])
    condition = body.value(f"arith.cmpi ne, {flag}, {body.constant(0, 'i32')} : i32")
    data = body.value(f"scf.if {condition} -> {abi.PTR} {{")
    packed = body.runtime("packed", body.call, given, min(element_bytes(view.element), 8))
    body.do(f"scf.yield {packed} : {abi.PTR} }} else {{ scf.yield {view.data} : {abi.PTR} }}")
    return arrays.packed_memref(body, data, of_type, view.sizes)


def _only_writer(buffer: ir.Value, is_frozen: Callable[[ir.Value], bool]) -> ir.Operation | None:
    """The kernel that fills `buffer` from frozen data alone, if only the library then reads it."""
    launches = [op for op in users(buffer) if op.name == "mublaslt.launch"]
    if len(launches) != 1 or not _is_static(buffer):
        return None
    (launch,) = launches
    inputs, readers = launch.opview.inputs, [op for op in users(buffer) if op != launch]
    is_simple = (
        launch.block == buffer.owner.operation.block
        and launch.opview.outputs == [buffer]
        and not (launch.opview.reads_outs or launch.opview.strided)
        and all(_is_static(source) and is_frozen(source) for source in inputs)
        and _grows_little(inputs, buffer)
        and all(launch.is_before_in_block(ancestor_in(launch.block, op)) for op in readers)
        and all(
            op == launch or (is_library_call(op) and effects == Effect.READ)
            for op, effects in accesses(buffer, PLAIN_VIEWS)
        )
    )
    return launch if is_simple and readers else None


def _is_static(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType) and value.type.has_static_shape


def _grows_little(inputs: Sequence[ir.Value], buffer: ir.Value) -> bool:
    given = sum(static_bytes(each.type) for each in inputs)
    return 0 < static_bytes(buffer.type) <= _MOST_GROWTH * given
