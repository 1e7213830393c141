"""What the op classes share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from mlir import ir

T = TypeVar("T")


class Field(Generic[T]):
    """A read-only property, given by a function of the op and the property's own name."""

    def __init__(self, read: Callable[[ir.OpView, str], T]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, op: ir.OpView, owner: type | None = None) -> T:
        return self._read(op, self._name)


def has_flag(op: ir.OpView, name: str) -> bool:
    return name in op.attributes


def segment_sizes(op: ir.OpView) -> list[int]:
    """How many values each of the op's named operands has."""
    return list(ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"]))


def create(
    name: str,
    segments: Sequence[Sequence[ir.Value]],
    outputs: Sequence[ir.Value],
    attributes: Mapping[str, ir.Attribute],
    loc: ir.Location | None,
    ip: ir.InsertionPoint | None,
) -> ir.OpView:
    """Builds a destination-style op, with a result for each tensor in `outputs`."""
    sizes = ir.DenseI32ArrayAttr.get([len(each) for each in segments], segments[0][0].context)
    return ir.Operation.create(
        name,
        results=[each.type for each in outputs if isinstance(each.type, ir.RankedTensorType)],
        operands=[value for segment in segments for value in segment],
        attributes={**attributes, "operandSegmentSizes": sizes},
        loc=loc,
        ip=ip,
    ).opview
