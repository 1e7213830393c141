"""Shapes and element types of the values in an FX graph."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch

from mublaslt_passes.ir.elements import ELEMENTS

Size = Any
"""An int, or a sympy expression for a dynamic size."""

Shape = tuple[Size, ...]

FP8 = torch.float8_e4m3fn, torch.float8_e5m2
# For each unsigned type, the signed one of the same bits.
SIGNED = {getattr(torch, f"uint{n}"): getattr(torch, f"int{n}") for n in (8, 16, 32, 64)}

# torch-mlir's integers have a sign.
ELEMENT_TYPES = {
    getattr(torch, ELEMENTS[name.removeprefix("s")].dtype_name): name
    for name in (
        *("f64", "f32", "f16", "bf16", "f8E4M3FN", "f8E5M2"),
        *("si64", "si32", "si16", "si8", "i1"),
    )
}
ELEMENT_TYPES |= {unsigned: ELEMENT_TYPES[signed] for unsigned, signed in SIGNED.items()}

MAX_RANK = 8


class UnsupportedError(Exception):
    """An op has to stay in PyTorch. The message says why."""


@dataclasses.dataclass(frozen=True)
class Spec:
    """The type of a tensor."""

    shape: Shape
    dtype: torch.dtype

    @property
    def torch_type(self) -> str:
        return f"!torch.vtensor<[{','.join(self._sizes())}],{ELEMENT_TYPES[self.dtype]}>"

    @property
    def element(self) -> str:
        return ELEMENT_TYPES[self.dtype].removeprefix("s")

    @property
    def builtin_type(self) -> str:
        return f"tensor<{'x'.join([*self._sizes(), self.element])}>"

    @property
    def unsigned_type(self) -> str:
        return f"tensor<{'x'.join([*self._sizes(), f'u{self.element}'])}>"

    def _sizes(self) -> list[str]:
        return [str(size) if isinstance(size, int) else "?" for size in self.shape]


def spec_of(tensor: torch.Tensor) -> Spec:
    """The type of a traced tensor, if a region can hold it."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        raise UnsupportedError("a tensor is not a plain strided one")
    if tensor.dtype not in ELEMENT_TYPES:
        raise UnsupportedError(f"it works on {tensor.dtype}")
    if tensor.ndim > MAX_RANK:
        raise UnsupportedError(f"a tensor has more than {MAX_RANK} axes")
    return Spec(tuple(map(size_of, tensor.shape)), tensor.dtype)


def size_of(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    expression = simplified(size.node.expr)
    if not isinstance(expression, int) and size.node.hint is None:
        raise UnsupportedError("a size depends on data")
    return expression


def simplified(size: Size) -> Size:
    """The one spelling of a size, so that equal sizes compare equal."""
    if isinstance(size, int):
        return size
    return int(size) if size.is_Integer else sympy.expand(size)


def product(sizes: Iterable[Size]) -> Size:
    return simplified(math.prod(sizes))


def traced(size: int | torch.SymInt) -> int:
    """The value that a size had when the graph was traced. This adds no guard."""
    return size if isinstance(size, int) else int(size.node.hint or 0)


def broadcast_shape(*shapes: Shape) -> Shape:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            # One of them may be a dynamic 1, which linalg would not broadcast.
            raise UnsupportedError("dynamic sizes are not known to be equal")
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch does arithmetic on `dtype`."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16, *FP8) else dtype


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost. Unit axes stay in place."""
    moving = [axis for axis, size in enumerate(tensor.shape) if traced(size) != 1]
    ordered = iter(sorted(moving, key=lambda axis: -traced(tensor.stride()[axis])))
    return [next(ordered) if axis in moving else axis for axis in range(tensor.ndim)]


def stride_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """As `memory_order`, but a unit axis goes where its stride puts it."""
    return sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))


def packed_strides(shape: Sequence[Any], order: Sequence[int]) -> list[Any]:
    """The strides of a tensor without gaps, whose axes lie in memory in `order`."""
    strides, span = [1] * len(shape), 1
    for axis in reversed(order):
        strides[axis], span = span, span * shape[axis]
    return strides


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a permutation of a packed one, starting where its storage does."""
    stride = 1
    for axis in reversed(memory_order(tensor)):
        size = traced(tensor.shape[axis])
        if size != 1 and traced(tensor.stride()[axis]) != stride:
            return False
        stride *= size
    return traced(tensor.storage_offset()) == 0


def inverse(permutation: list[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)
