"""MLIR's op interfaces, which the bindings lack. They answer for the ops of any dialect."""

from __future__ import annotations

import ctypes
import enum

from mlir import ir

from mublaslt_dialect import native


class Effect(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    FREE = 4


def declared_effects(op: ir.Operation, number: int) -> Effect:
    """What `MemoryEffectOpInterface` says of the value that is operand `number`."""
    if not 0 <= number < len(op.operands):
        raise IndexError(f"{op.name} has no operand {number}")
    return Effect(_call("mublasltEffectsOnOperand", op, number))


def touches_no_memory(op: ir.Operation) -> bool:
    """Whether it is known that `op`, with all that it holds, at most allocates."""
    return bool(_call("mublasltTouchesNoMemory", op))


def copy_annotations(source: ir.Operation, target: ir.Operation) -> None:
    """Copies the discardable attributes that belong to neither op's dialect."""
    _call("mublasltCopyAnnotations", source, native.pointer(target))


def destinations(op: ir.Operation) -> range:
    """The numbers of the operands that `DestinationStyleOpInterface` calls inits."""
    first = ctypes.c_int()
    count = _call("mublasltGetDestinations", op, ctypes.byref(first))
    return range(first.value, first.value + count)


def view_source(op: ir.Operation) -> ir.Value | None:
    """What the op gives a view of, by `ViewLikeOpInterface`."""
    number = _call("mublasltGetViewSource", op)
    return None if number < 0 else op.operands[number]


def _call(name: str, op: ir.Operation, *arguments: object) -> int:
    return int(getattr(native.library("MublasltPython"), name)(native.pointer(op), *arguments))
