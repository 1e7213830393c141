"""Writes a function that computes and checks its own sizes, since its caller may be C."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import Node
from torch.utils._sympy.interp import sympy_interp

from mublaslt_mlir.frontends.pytorch.emit.builder import Builder, RuntimeFloat, Value
from mublaslt_mlir.frontends.pytorch.emit.specs import Size, Spec, UnsupportedError, simplified
from mublaslt_mlir.frontends.pytorch.graph.locations import quoted
from mublaslt_mlir.frontends.pytorch.graph.nodes import traced_value


class Scalar(NamedTuple):
    name: str
    type: str
    """i64, f64 or i1."""


class ModelBuilder(Builder):
    is_whole_model = True

    def __init__(self) -> None:
        super().__init__()
        self._arithmetic = _Arithmetic(self.emit)
        self._scalars: dict[Size, Scalar] = {}

    def axis(self, value: Value, axis: int) -> Scalar:
        operands = f"{value.name}, {self.integer(axis)} : {value.torch_type}, !torch.int"
        size = self.emit(f"torch.aten.size.int {operands} -> !torch.int")
        return Scalar(self.emit(f"torch_c.to_i64 {size}"), "i64")

    def integer_argument(self, source: Node) -> Scalar:
        return Scalar(self.emit(f"torch_c.to_i64 {self._parameter(source, '!torch.int')}"), "i64")

    def mark(self, argument: int, attribute: str) -> None:
        self._parameters[argument] += f" {{{attribute}}}"

    def define(self, symbol: sympy.Symbol, given: Scalar) -> None:
        self._scalars[symbol] = given

    def knows(self, formula: Any) -> bool:
        return all(symbol in self._scalars for symbol in formula.free_symbols)

    def scalar(self, formula: Any) -> Scalar:
        if formula not in self._scalars:
            if not self.knows(formula):
                raise UnsupportedError("a size depends on data")
            try:
                self._scalars[formula] = sympy_interp(self._arithmetic, self._scalars, formula)
            except (KeyError, NotImplementedError):
                raise UnsupportedError(f"it needs {formula}, which is not imported") from None
        return self._scalars[formula]

    def require(self, condition: Any, message: str) -> None:
        if condition is not sympy.true:
            holds = self.scalar(condition).name
            self._lines.append(f"cf.assert {holds}, {quoted(message)} loc(unknown)")

    def integer(self, size: Size) -> str:
        if isinstance(size := simplified(size), int):
            return super().integer(size)
        return self.emit(f"torch_c.from_i64 {self.scalar(size).name}")

    def _runtime_scalar(self, scalar: RuntimeFloat | sympy.Expr) -> Value:
        if not isinstance(scalar, RuntimeFloat):
            return super()._runtime_scalar(scalar)
        number = self._arithmetic.to_dtype(self.scalar(traced_value(scalar.source).node.expr))
        name, spec = self.emit(f"torch_c.from_f64 {number.name}"), Spec((), torch.float64)
        text = f"torch.prim.NumToTensor.Scalar {name} : !torch.float -> {spec.torch_type}"
        return Value((), spec.dtype, self.emit(text), self)


# By the names of `sympy_interp`'s handlers: the op on integers, and the one on floats.
_BINARY = {
    "add": ("addi", "addf"),
    "mul": ("muli", "mulf"),
    "floordiv": ("floordivsi", None),
    "minimum": ("minsi", "minimumf"),
    "maximum": ("maxsi", "maximumf"),
    "truediv": (None, "divf"),
    "int_truediv": (None, "divf"),
    "and_": ("andi", None),
    "or_": ("ori", None),
}
_PREDICATES = {"eq": ("eq", "oeq"), "ne": ("ne", "une")} | {
    name: (f"s{name}", f"o{name}") for name in ("lt", "le", "gt", "ge")
}
_ROUNDINGS = {"floor_to_int": "floor", "ceil_to_int": "ceil", "trunc_to_int": "trunc"}
_FUNCTIONS = {name: name for name in ("sqrt", "log", "log2", "exp")} | {"pow": "powf"}
_HIGHEST_POWER = 8


class _Arithmetic:
    """Writes each step of a formula in the `arith` and `math` dialects."""

    def __init__(self, emit: Callable[[str], str]) -> None:
        self._emit = emit
        self._integers: dict[Scalar, int] = {}

    def __getattr__(self, name: str) -> Callable[..., Scalar]:
        kinds: tuple[tuple[Mapping[str, Any], Callable[..., Scalar]], ...] = (
            (_BINARY, self._binary),
            (_PREDICATES, self._compare),
            (_ROUNDINGS, self._round),
            (_FUNCTIONS, self._function),
        )
        for table, write in kinds:
            if name in table:
                return functools.partial(write, table[name])
        raise NotImplementedError

    def constant(self, number: Any, dtype: torch.dtype) -> Scalar:
        if dtype == torch.bool:
            return Scalar(self._emit(f"arith.constant {str(bool(number)).lower()}"), "i1")
        if dtype.is_floating_point:
            return self._op(f"arith.constant 0x{struct.pack('>d', float(number)).hex()}", "f64")
        scalar = self._op(f"arith.constant {int(number)}", "i64")
        self._integers[scalar] = int(number)
        return scalar

    def to_dtype(self, x: Scalar, _dtype: torch.dtype = torch.float64) -> Scalar:
        if x.type == "f64":
            return x
        return Scalar(self._emit(f"arith.sitofp {x.name} : {x.type} to f64"), "f64")

    def sym_sum(self, terms: list[Scalar]) -> Scalar:
        return functools.reduce(self.add, terms)

    def mod(self, x: Scalar, y: Scalar) -> Scalar:
        return self._op("arith.subi", "i64", x, self.mul(self.floordiv(x, y), y))

    python_mod = mod

    def not_(self, x: Scalar) -> Scalar:
        return self._op("arith.xori", "i1", x, self.constant(True, torch.bool))

    def pow_by_natural(self, x: Scalar, exponent: Scalar) -> Scalar:
        if 0 < self._integers.get(exponent, 0) <= _HIGHEST_POWER:
            return functools.reduce(self.mul, [x] * self._integers[exponent])
        raise NotImplementedError

    def _binary(self, ops: tuple[str | None, str | None], x: Scalar, y: Scalar) -> Scalar:
        if ops[0] and "f64" not in (x.type, y.type):
            return self._op(f"arith.{ops[0]}", x.type, x, y)
        if ops[1] is None:
            raise NotImplementedError
        return self._op(f"arith.{ops[1]}", "f64", self.to_dtype(x), self.to_dtype(y))

    def _compare(self, predicates: tuple[str, str], x: Scalar, y: Scalar) -> Scalar:
        ops = f"cmpi {predicates[0]},", f"cmpf {predicates[1]},"
        return Scalar(self._binary(ops, x, y).name, "i1")

    def _round(self, op: str, x: Scalar, _dtype: torch.dtype) -> Scalar:
        return Scalar(self._emit(f"arith.fptosi {self._function(op, x).name} : f64 to i64"), "i64")

    def _function(self, op: str, *operands: Scalar) -> Scalar:
        return self._op(f"math.{op}", "f64", *map(self.to_dtype, operands))

    def _op(self, op: str, of_type: str, *operands: Scalar) -> Scalar:
        names = ", ".join(operand.name for operand in operands)
        return Scalar(self._emit(f"{op} {names} : {of_type}"), of_type)
