"""Rounding to whole numbers, shifts and bit casts: what quantising and unpacking are made of."""

from __future__ import annotations

import functools

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError

from .table import Call, Kind, is_integral, rule, widen

_ROUNDINGS = {"round": "roundeven", "floor": "floor", "ceil": "ceil", "trunc": "trunc"}


def _rounded(op: str, call: Call, x: Value) -> Value:
    return x if is_integral(x.dtype) else widen(x).map(f"math.{op}")


for _name, _op in _ROUNDINGS.items():
    rule(_name)(functools.partial(_rounded, _op))


@rule("round.decimals")
def _round_to_decimals(call: Call, x: Value, decimals: int) -> Value:
    if is_integral(x.dtype) or not isinstance(decimals, int) or abs(decimals) > 30:
        raise UnsupportedError("it rounds integers, or to a dynamic or extreme number of places")
    power = 10.0 ** abs(decimals)
    if decimals < 0:
        return (widen(x) / power).map("math.roundeven") * power
    return (widen(x) * power).map("math.roundeven") / power


def _shift(op: str, call: Call, x: Operand, amount: Operand) -> Value:
    """An amount that is negative or beyond the width shifts every bit out, as in eager."""
    dtype = call.result.dtype
    if not is_integral(dtype) or dtype == torch.bool:
        raise UnsupportedError(f"it shifts {dtype}")
    value, last = call.builder.tensor(x, dtype), torch.iinfo(dtype).bits - 1
    if op == "arith.shr":
        op += "si" if dtype.is_signed else "ui"
    if isinstance(amount, int) and 0 <= amount <= last:
        return value.map(op, amount)
    places = call.builder.tensor(amount, dtype)
    bounded = places.map("arith.minui", last)
    shifted = value.map(op, bounded)
    return shifted if op == "arith.shrsi" else shifted.where(bounded.compare("eq", places), 0)


for _short, _side, _op in (("l", "left", "arith.shli"), ("r", "right", "arith.shr")):
    rule(
        *(f"__{_short}shift__.{overload}" for overload in ("Tensor", "Scalar")),
        *(f"bitwise_{_side}_shift.{x}" for x in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")),
    )(functools.partial(_shift, _op))


@rule("view.dtype", kind=Kind.FREE)
def _bit_cast(call: Call, x: Value, dtype: torch.dtype) -> Value:
    if dtype.itemsize != x.dtype.itemsize or torch.bool in (dtype, x.dtype):
        raise UnsupportedError("it views booleans, or elements of another size")
    return x.bit_cast(dtype)
