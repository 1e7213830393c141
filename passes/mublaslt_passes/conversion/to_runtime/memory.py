"""Turns memref ops that touch memory into runtime calls, which know where that memory is."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.effects import ACCESSES
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.ir.types import element_bytes, static_bytes
from mublaslt_passes.module_pass import LoweringPass
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.memory import allocate, store
from mublaslt_passes.target.runtime_calls.support import Body, Builder, Support


class LowerMemory(LoweringPass):
    """Turns allocations and copies, and on a device loads and stores, into runtime calls."""

    name = "mublaslt-lower-memory"

    def run(self, module: ir.Operation) -> None:
        on_device = self.is_for_device(module)
        ops = [op for function in program_functions(module) for op in walk(function, _LOWERINGS)]
        with Support(module) as support:
            for op in ops:
                if on_device or not _works_as_it_is_on_the_host(op):
                    with ir.InsertionPoint(op), op.location:
                        _LOWERINGS[op.name](op, support, on_device)


def _works_as_it_is_on_the_host(op: ir.Operation) -> bool:
    if op.name in ACCESSES:
        # The pinned MLIR aborts on a load or a store of i1.
        return str(op.operands[ACCESSES[op.name]].type.element_type) != "i1"
    return op.name in ("memref.get_global", "memref.alloca")


def _replace(op: ir.Operation, support: Support, write: Builder, fallible: bool = True) -> None:
    stem, types = op.name.partition(".")[2], [result.type for result in op.results]
    builder.replace(op, *support.call(stem, list(op.operands), types, write, fallible=fallible))


def _alloc(op: ir.Operation, support: Support, _on_device: bool) -> None:
    of_type = op.result.type
    if len(op.operands) != of_type.shape.count(builder.DYNAMIC):
        raise CompileError(f"{describe_location(op.location)}: {op.name} takes no layout symbols")

    def write(body: Body, names: list[str]) -> list[str]:
        view = allocate(body, of_type, arrays.fill_sizes(body, of_type, names))
        return [arrays.memref_of_view(body, view, of_type)]

    _replace(op, support, write)


def _dealloc(op: ir.Operation, support: Support, _on_device: bool) -> None:
    def write(body: Body, names: list[str]) -> None:
        view = arrays.view_of_memref(body, names[0], op.operands[0].type)
        body.runtime("scratch_release", body.call, view.data)

    _replace(op, support, write, fallible=False)


def _copy(op: ir.Operation, support: Support, _on_device: bool) -> None:
    def write(body: Body, names: list[str]) -> None:
        pairs = zip(names, op.operands, strict=True)
        arrays.copy(body, *(arrays.view_of_memref(body, name, value.type) for name, value in pairs))

    _replace(op, support, write)


def _get_global(op: ir.Operation, support: Support, _on_device: bool) -> None:
    of_type = op.result.type

    def write(body: Body, names: list[str]) -> list[str]:
        on_host = arrays.view_of_memref(body, names[0], of_type)
        data = body.runtime("constant", body.call, on_host.data, static_bytes(of_type))
        return [arrays.packed_memref(body, data, of_type, of_type.shape)]

    builder.replace(op, *support.call("constant", [op.clone().result], [of_type], write))


def _access(op: ir.Operation, support: Support, on_device: bool) -> None:
    position = ACCESSES[op.name]
    of_type = op.operands[position].type
    element = of_type.element_type

    def write(body: Body, names: list[str]) -> list[str]:
        view = arrays.view_of_memref(body, names[position], of_type)
        address = view.data
        for index, stride in zip(names[position + 1 :], view.strides, strict=True):
            step = arrays.multiply(body, body.from_index(index), stride)
            address = arrays.advance(body, address, element, step)
        if op.name == "memref.store":
            store(body, arrays.view_of_scalar(body, names[0], element), address, on_device)
            return []
        if on_device:
            on_host = body.slots(arrays.llvm_type(element))
            body.runtime("read", body.call, address, on_host, element_bytes(element))
            address = on_host
        return [arrays.load_scalar(body, address, element)]

    _replace(op, support, write, fallible=on_device)


_LOWERINGS: dict[str, Callable[[ir.Operation, Support, bool], None]] = {
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    "memref.dealloc": _dealloc,
    "memref.copy": _copy,
    "memref.get_global": _get_global,
    "memref.load": _access,
    "memref.store": _access,
}
