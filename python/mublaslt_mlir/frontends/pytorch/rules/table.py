"""The table that the rules register in."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Builder, Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.specs import Shape, Spec, wide


class Kind(enum.Enum):
    FREE = enum.auto()
    """A view or a constant. Each region that uses it repeats it."""
    COMPUTE = enum.auto()
    MATMUL = enum.auto()


@dataclasses.dataclass(frozen=True)
class Call:
    """The op being written. A rule's result is converted to its traced type afterwards."""

    builder: Builder
    results: tuple[Any, ...]
    """The traced `Spec` of each result; None for one that is not wanted."""
    updates_state: bool = False
    """Whether its result will take the memory of its first operand, if nothing needs that."""
    channels_last: bool = False
    """Whether its images, and its first result, have their axes in the order N, H, W, C."""
    in_range: bool = False
    """Whether its indices are known to be at least 0, and less than the sizes of their axes."""

    @property
    def result(self) -> Spec:
        spec: Spec = self.results[0]
        return spec

    @property
    def shape(self) -> Shape:
        return self.result.shape

    def widened(self, operand: Operand) -> Value:
        """An operand as PyTorch computes with it: tensors are promoted first, numbers are not."""
        if isinstance(operand, Value) and operand.shape:
            operand = operand.to(self.result.dtype)
        return self.builder.tensor(operand, wide(self.result.dtype))


@dataclasses.dataclass(frozen=True)
class Rule:
    write: Callable[..., Any]
    """Takes the `Call`, then every argument of the op's schema in order."""
    kind: Kind


RULES: dict[str, Rule] = {}
"""By `name.overload`."""

_Write = TypeVar("_Write", bound=Callable[..., Any])


def rule(*names: str, kind: Kind = Kind.COMPUTE) -> Callable[[_Write], _Write]:
    def register(write: _Write) -> _Write:
        for name in names:
            RULES[name if "." in name else f"{name}.default"] = Rule(write, kind)
        return write

    return register


def axis_of(value: Spec, dim: int) -> int:
    return dim % max(len(value.shape), 1)


def widen(value: Value) -> Value:
    return value.to(wide(value.dtype))


def is_number(operand: Any, number: float) -> bool:
    """Whether `operand` is the constant `number`."""
    return isinstance(operand, int | float) and operand == number


def scaled(value: Value, factor: Operand) -> Value:
    return value if is_number(factor, 1) else value * factor


def is_integral(dtype: torch.dtype) -> bool:
    return not dtype.is_floating_point
