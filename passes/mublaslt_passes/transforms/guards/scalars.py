"""Checks before each scalar op that would crash the process: an access or a division."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import compare, constant, require
from mublaslt_passes.ir.effects import ACCESSES
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.module_pass import ModulePass

_DIVISIONS = ("div", "rem", "ceildiv", "floordiv")
_SIGNED = {op for name in _DIVISIONS for op in (f"arith.{name}si", f"index.{name}s")}
_UNSIGNED = {op for name in _DIVISIONS for op in (f"arith.{name}ui", f"index.{name}u")}
_ACCESSES = ACCESSES | {"vector.load": 0, "vector.store": 1}


class GuardScalars(ModulePass):
    """Adds a `cf.assert` before each load, store or integer division that could crash."""

    name = "mublaslt-guard-scalars"

    def run(self, module: ir.Operation) -> None:
        guards = dict.fromkeys(_ACCESSES, _access) | dict.fromkeys(_SIGNED | _UNSIGNED, _division)
        guards["memref.dim"] = _axis
        for function in program_functions(module):
            for op in walk(function, guards):
                with ir.InsertionPoint(op), op.location:
                    guards[op.name](op, describe_location(op.location))


def _axis(op: ir.Operation, where: str) -> None:
    memref, axis = op.operands
    if not isinstance(memref.type, ir.MemRefType):
        rank = builder.build("memref.rank", axis.type, memref)
        require(compare("ult", axis, rank), f"{where}: the axis must be below the rank")
    elif builder.constant_value(axis) not in range(rank := memref.type.rank):
        require(compare("ult", axis, rank), f"{where}: the axis must be below {rank}")


def _access(op: ir.Operation, where: str) -> None:
    position = _ACCESSES[op.name]
    memref, *indices = list(op.operands)[position:]
    moved = op.operands[0].type if position else op.result.type
    lengths = [] if moved == memref.type.element_type else list(moved.shape)
    lengths = [1] * (len(indices) - len(lengths)) + lengths
    for axis, (index, length) in enumerate(zip(indices, lengths, strict=False)):
        size = builder.size_of(memref, axis)
        inside = compare("ult", index, size)
        if length != 1:
            last = builder.add(index, length - 1)
            inside = builder.both(inside, compare("ult", last, size))
        require(inside, f"{where}: an index is out of range on axis {axis}")


def _division(op: ir.Operation, where: str) -> None:
    dividend, divisor = op.operands
    of_type = divisor.type
    if isinstance(of_type, ir.ShapedType) or builder.constant_value(divisor) not in (None, 0, -1):
        return
    require(compare("ne", divisor, constant(0, of_type)), f"{where}: division by zero")
    if op.name in _SIGNED:
        width = of_type.width if isinstance(of_type, ir.IntegerType) else 64
        # As text, since the bindings take no integer of more than 64 bits.
        least = ir.Attribute.parse(f"{-(1 << (width - 1))} : {of_type}")
        fits = builder.either(
            compare("ne", dividend, builder.build("arith.constant", of_type, value=least)),
            compare("ne", divisor, constant(-1, of_type)),
        )
        require(fits, f"{where}: the quotient overflows")
