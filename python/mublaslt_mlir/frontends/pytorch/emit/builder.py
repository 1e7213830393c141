"""Writes one function in torch-mlir's `torch` dialect, as text.

Types are promoted and broadcast here, so torch-mlir sees operands that already agree. The text
is the same for every torch version and device, which makes it a good cache key.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy  # type: ignore[import-untyped]
import torch

from mublaslt_mlir.frontends.pytorch.emit.generic import Named, elementwise, to_builtin
from mublaslt_mlir.frontends.pytorch.emit.narrow_types import require_trusted, saturates
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    ELEMENT_TYPES,
    FP8,
    SIGNED,
    Shape,
    Size,
    Spec,
    UnsupportedError,
    broadcast_shape,
)
from mublaslt_mlir.value_types import ELEMENTS
from mublaslt_passes.ir.discardable import IN_PLACE

_DTYPE_CODES = {
    torch.int8: 1,
    torch.int16: 2,
    torch.int32: 3,
    torch.int64: 4,
    torch.float16: 5,
    torch.float32: 6,
    torch.float64: 7,
    torch.bool: 11,
    torch.bfloat16: 15,
}


SITE_PREFIX = "mublaslt.site."


@dataclasses.dataclass(frozen=True)
class RuntimeFloat:
    """A Python float that is known only when the graph runs."""

    source: torch.fx.Node


@dataclasses.dataclass(frozen=True)
class Value(Named):
    """A tensor in the function. Its operators keep its element type."""

    builder: Builder

    def to(self, dtype: torch.dtype) -> Value:
        return self.builder.tensor(self, dtype)

    def apply(self, op: str, *others: Operand, extra: Sequence[Any] = ()) -> Value:
        """An elementwise op on operands that are converted to this value's type."""
        operands = [self, *(self.builder.tensor(other, self.dtype) for other in others)]
        shape = broadcast_shape(*(operand.shape for operand in operands))
        return self.builder.op(op, [*operands, *extra], shape, self.dtype)

    def map(self, op: str, *others: Operand, dtype: torch.dtype | None = None) -> Value:
        """As `apply`, for an op of `arith` or `math`. A conversion gives `dtype`."""
        operands = [self, *(self.builder.tensor(other, self.dtype) for other in others)]
        spec = Spec(broadcast_shape(*(x.shape for x in operands)), dtype or self.dtype)
        name = elementwise(self.builder.emit, op, operands, spec)
        return Value(spec.shape, spec.dtype, name, self.builder)

    def bit_cast(self, dtype: torch.dtype) -> Value:
        if ELEMENT_TYPES[dtype] == ELEMENT_TYPES[self.dtype]:
            return dataclasses.replace(self, dtype=dtype)
        return self.map("arith.bitcast", dtype=dtype)

    def compare(self, predicate: str, other: Operand) -> Value:
        right = self.builder.tensor(other, self.dtype)
        if self.dtype in SIGNED and predicate not in ("eq", "ne"):
            # With their top bits flipped, they are in the same order as signed integers.
            signed = SIGNED[self.dtype]
            top = torch.iinfo(signed).min
            left, right = (x.bit_cast(signed).map("arith.xori", top) for x in (self, right))
            return left.compare(predicate, right)
        if predicate == "eq" and self.dtype.is_floating_point and self.shape == right.shape:
            # torch-mlir folds x == x to true, which is wrong for NaN.
            return self.compare("ne", right).apply("bitwise_xor.Tensor", True)
        shape = broadcast_shape(self.shape, right.shape)
        return self.builder.op(f"{predicate}.Tensor", [self, right], shape, torch.bool)

    def where(self, condition: Value, otherwise: Operand) -> Value:
        """This value where `condition` holds, else `otherwise`."""
        operands = [condition, self, self.builder.tensor(otherwise, self.dtype)]
        shape = broadcast_shape(*(operand.shape for operand in operands))
        return self.builder.op("where.self", operands, shape, self.dtype)

    def __add__(self, other: Operand) -> Value:
        return self.apply("add.Tensor", other, extra=[1])

    def __sub__(self, other: Operand) -> Value:
        return self.apply("sub.Tensor", other, extra=[1])

    def __mul__(self, other: Operand) -> Value:
        return self.apply("mul.Tensor", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("div.Tensor", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.builder.tensor(other, self.dtype) - self

    def __rtruediv__(self, other: Operand) -> Value:
        return self.builder.tensor(other, self.dtype) / self

    def __neg__(self) -> Value:
        # torch-mlir negates integers by way of f32, which rounds the large ones.
        return self.apply("neg") if self.dtype.is_floating_point else 0 - self


Operand: TypeAlias = Value | RuntimeFloat | sympy.Expr | float


class Builder:
    """A function under construction."""

    is_whole_model = False
    """If so, PyTorch is not there to run the ops at which it is faster."""

    def __init__(self) -> None:
        self.arguments: list[torch.fx.Node | Size] = []
        """What the caller passes: the value of a node, or of a size."""
        self.sites: list[torch.fx.Node] = []
        """The node behind each numbered location in the text."""
        self.current: torch.fx.Node | None = None
        self.channels_last: dict[str, Value] = {}
        """By an image's name, the N, H, W, C tensor that it is a permutation of."""
        self._parameters: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._known: dict[str, str] = {}
        self._sizes: dict[Size, str] = {}
        self._tied: set[int] = set()
        self._axes: dict[Size, tuple[Value, int]] = {}

    def argument(self, source: torch.fx.Node, spec: Spec) -> Value:
        value = Value(spec.shape, spec.dtype, self._parameter(source, spec.torch_type), self)
        for axis, size in enumerate(spec.shape):
            self._axes.setdefault(size, (value, axis))
        return value

    def op(self, name: str, operands: Sequence[Any], shape: Shape, dtype: torch.dtype) -> Value:
        """`torch.aten.NAME`, with every operand of its schema."""
        return self.results(name, operands, [Spec(shape, dtype)])

    def results(self, name: str, operands: Sequence[Any], specs: Sequence[Spec]) -> Value:
        """The first result of an op that has one for each of `specs`."""
        for each in (*operands, *specs):
            if isinstance(each, Spec):
                require_trusted(name, each.dtype)
        names, types = self._operands(operands)
        results = ", ".join(spec.torch_type for spec in specs)
        text = f'"torch.aten.{name}"({names}) : ({types}) -> ({results})'
        return Value(specs[0].shape, specs[0].dtype, self.emit(text, len(specs)), self)

    def emit(self, text: str, results: int = 1) -> str:
        """Adds an op, unless the function has an equal one, and returns its first result."""
        if text not in self._known:
            name = f"%{next(self._numbers)}"
            self._lines.append(f"{name}:{results} = {text} {self.location()}")
            self._known[text] = f"{name}#0"
        return self._known[text]

    def location(self) -> str:
        """That of the node being written."""
        if self.current is not None and self.sites[-1:] != [self.current]:
            self.sites.append(self.current)
        return f'loc("{SITE_PREFIX}{len(self.sites) - 1}")' if self.sites else ""

    def tensor(self, operand: Operand, dtype: torch.dtype) -> Value:
        """`operand` as a tensor of type `dtype`; a number has rank 0."""
        if isinstance(operand, bool | int | float) and dtype in FP8:
            operand = self.tensor(operand, torch.float32)
        if isinstance(operand, bool | int | float):
            spec = Spec((), dtype)
            element = f"dense<{_literal(operand, dtype)}> : tensor<{ELEMENT_TYPES[dtype]}>"
            name = self.emit(f"torch.vtensor.literal({element}) : {spec.torch_type}")
            return Value((), dtype, name, self)
        value = operand if isinstance(operand, Value) else self._runtime_scalar(operand)
        if value.dtype == dtype:
            return value
        if value.dtype in FP8 or dtype in FP8:
            return _convert_fp8(value, dtype)
        if dtype != torch.bool and (value.dtype in SIGNED or dtype in SIGNED):
            return _convert_unsigned(value, dtype)
        if {value.dtype, dtype} == {torch.float16, torch.bfloat16}:
            value = value.to(torch.float32)
        if dtype == torch.bool:
            return value.compare("ne", 0)
        return self.op("to.dtype", [value, dtype, False, False, None], value.shape, dtype)

    def integer(self, size: Size) -> str:
        """The name of a `!torch.int` that holds `size`."""
        if isinstance(size, int):
            return self.emit(f"torch.constant.int {size}")
        return self._sizes.setdefault(size, f"%size{len(self._sizes)}")

    def tie(self, source: torch.fx.Node, result: int) -> None:
        """Makes a result the new value of an argument, which is then updated in place."""
        self._parameters[self.arguments.index(source)] += f" {{{IN_PLACE} = {result}}}"
        self._tied.add(result)

    def finish(self, results: Sequence[Value]) -> str:
        """The module's text. Sizes that no argument has as an axis become arguments."""
        prologue = []
        for size, name in self._sizes.items():
            if size not in self._axes:
                self.arguments.append(size)
                self._parameters.append(f"{name}: !torch.int")
                continue
            value, axis = self._axes[size]
            prologue += [
                f"{name}_axis = torch.constant.int {axis}",
                f"{name} = torch.aten.size.int {value.name}, {name}_axis"
                f" : {value.torch_type}, !torch.int -> !torch.int",
            ]
        typed = [
            self._operand(value) if number in self._tied else self._result(value)
            for number, value in enumerate(results)
        ]
        names, types = (", ".join(each[part] for each in typed) for part in (0, 1))
        # The attribute promises that no dynamic size is broadcast; broadcast_shape sees to it.
        header = (
            f"func.func @main({', '.join(self._parameters)}) -> ({types})"
            " attributes {torch.assume_strict_symbolic_shapes} {"
        )
        return "\n".join([header, *prologue, *self._lines, f"return {names} : {types}", "}"])

    def _result(self, value: Value) -> tuple[str, str]:
        """The caller gets an array of the type that the function declares, sign included."""
        if value.dtype not in SIGNED:
            return value.name, value.torch_type
        types = f"{value.builtin_type} to {value.unsigned_type}"
        name = self.emit(f"tensor.bitcast {to_builtin(self.emit, value)} : {types}")
        return name, value.unsigned_type

    def _parameter(self, source: torch.fx.Node, type_: str) -> str:
        if source not in self.arguments:
            self._parameters.append(f"%arg{len(self.arguments)}: {type_}")
            self.arguments.append(source)
        return f"%arg{self.arguments.index(source)}"

    def _runtime_scalar(self, scalar: RuntimeFloat | sympy.Expr) -> Value:
        if isinstance(scalar, RuntimeFloat):
            type_, spec = "!torch.float", Spec((), torch.float64)
            name = self._parameter(scalar.source, type_)
        else:
            type_, spec, name = "!torch.int", Spec((), torch.int64), self.integer(scalar)
        text = f"torch.prim.NumToTensor.Scalar {name} : {type_} -> {spec.torch_type}"
        return Value((), spec.dtype, self.emit(text), self)

    def _operands(self, operands: Sequence[Any]) -> tuple[str, str]:
        typed = [self._operand(operand) for operand in operands]
        return ", ".join(name for name, _ in typed), ", ".join(type_ for _, type_ in typed)

    def _operand(self, operand: Any) -> tuple[str, str]:
        if isinstance(operand, Value):
            return operand.name, operand.torch_type
        if operand is None:
            return self.emit("torch.constant.none"), "!torch.none"
        if isinstance(operand, bool):
            return self.emit(f"torch.constant.bool {str(operand).lower()}"), "!torch.bool"
        if isinstance(operand, list | tuple):
            element = "vtensor" if operand and isinstance(operand[0], Value) else "int"
            names, types = self._operands(operand)
            type_ = f"!torch.list<{element}>"
            return self.emit(f"torch.prim.ListConstruct {names} : ({types}) -> {type_}"), type_
        if isinstance(operand, torch.dtype):
            operand = _DTYPE_CODES[operand]
        if not isinstance(operand, int | sympy.Expr):
            raise UnsupportedError(f"it has an operand of type {type(operand).__name__}")
        return self.integer(operand), "!torch.int"


def _convert_fp8(value: Value, dtype: torch.dtype) -> Value:
    if value.dtype in FP8:
        holds_it = dtype.is_floating_point and dtype not in FP8
        return value.map("arith.extf", dtype=dtype if holds_it else torch.float32).to(dtype)
    # PyTorch narrows every type by way of f32.
    value = value.to(torch.float32)
    if saturates(dtype):
        largest = torch.finfo(dtype).max
        value = value.map("arith.maximumf", -largest).map("arith.minimumf", largest)
    return value.map("arith.truncf", dtype=dtype)


def _convert_unsigned(value: Value, dtype: torch.dtype) -> Value:
    if dtype.is_floating_point:
        return value.map("arith.uitofp", dtype=dtype)
    if value.dtype in SIGNED and dtype.itemsize > value.dtype.itemsize:
        return value.map("arith.extui", dtype=dtype)
    if value.dtype.is_floating_point and dtype == torch.uint64:
        return value.map("arith.fptoui", dtype=dtype)
    if value.dtype.is_floating_point:
        # A negative number wraps, as it does in eager.
        value = value.to(torch.int64 if dtype == torch.uint32 else torch.int32)
    signed = value.bit_cast(SIGNED.get(value.dtype, value.dtype))
    return signed.to(SIGNED.get(dtype, dtype)).bit_cast(dtype)


def _literal(number: float, dtype: torch.dtype) -> str:
    if dtype == torch.bool:
        return "true" if number else "false"
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            rounded = np.array(float(number)).astype(ELEMENTS[ELEMENT_TYPES[dtype]].dtype)
        return f"0x{int(rounded.view(f'u{rounded.itemsize}')):X}"
    if not torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max:
        raise UnsupportedError(f"{number} does not fit {dtype}")
    wraps = dtype in SIGNED and number > torch.iinfo(SIGNED[dtype]).max
    return str(int(number) - (wraps << torch.iinfo(dtype).bits))
