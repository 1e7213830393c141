"""Products with a triangular, symmetric or diagonal matrix."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

from mlir import ir

from mublaslt_dialect.errors import ArgumentError
from mublaslt_mlir import dialect
from mublaslt_mlir.direct.operands import device_of, read_in_place, target_of
from mublaslt_mlir.direct.specialization import KEPT_FUNCTIONS, Parameters, compile_op
from mublaslt_mlir.execution.arguments import Array
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.value_types import ValueType
from mublaslt_passes.ir.builder import shaped, sizes_of

_Builder = Callable[..., ir.OpView]


def triangular_solve(
    a: Any,
    b: Any,
    *,
    alpha: float = 1.0,
    right: bool = False,
    upper: bool = False,
    transpose: bool = False,
    unit_diagonal: bool = False,
    target: str | None = None,
) -> Any:
    """Returns the x for which `a @ x = alpha * b`.

    Args:
        right: Solve `x @ a = alpha * b` instead.
        upper: Use a's upper triangle. By default the lower one is used.
        transpose: Solve with the transpose of that triangle.
        unit_diagonal: Take the diagonal to hold ones.
        target: By default, where the arrays are.
    """
    flags = {"right": right, "upper": upper, "transpose": transpose, "unit_diagonal": unit_diagonal}
    return _run(dialect.trsm, {"a": a, "b": b}, {"alpha": alpha}, flags, target)


def symmetric_multiply(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    right: bool = False,
    upper: bool = False,
    target: str | None = None,
) -> Any:
    """Returns `alpha * a @ b + beta * c`, for a symmetric a.

    Args:
        beta: By default 1.
        right: Multiply as `b @ a` instead.
        upper: a is given by its upper triangle. By default it is given by the lower one.
        target: By default, where the arrays are.
    """
    arrays, factors = {"a": a, "b": b}, {"alpha": alpha}
    if c is not None:
        arrays["c"], factors["beta"] = c, 1.0 if beta is None else beta
    elif beta is not None:
        raise ArgumentError("beta scales c, but there is no c")
    return _run(dialect.symm, arrays, factors, {"right": right, "upper": upper}, target)


def diagonal_multiply(a: Any, b: Any, *, right: bool = False, target: str | None = None) -> Any:
    """Returns `diag(a) @ b` for a vector a, or with `right`, `b @ diag(a)`."""
    return _run(dialect.dgmm, {"a": a, "b": b}, {}, {"right": right}, target)


def _run(
    build: _Builder,
    given: dict[str, Any],
    factors: dict[str, float],
    flags: dict[str, bool],
    target: str | None,
) -> Any:
    arrays = {name: read_in_place(value, name) for name, value in given.items()}
    _check(arrays, bool(flags["right"]), 1 if build is dialect.dgmm else 2)
    element = arrays["b"].type.element
    types = [(name, ValueType(element, (None,) * len(x.shape))) for name, x in arrays.items()]
    for name, factor in factors.items():
        if not isinstance(factor, numbers.Real):
            raise ArgumentError(f"{name} is {factor!r}, but must be a real number")
        types.append((name, ValueType(element, is_scalar=True)))
    first = next((array for array in arrays.values() if not array.on_host), arrays["a"])
    chosen = tuple(name for name, is_set in flags.items() if is_set)
    function = _function(build, tuple(types), chosen, target or target_of(first), device_of(first))
    return function(*(array.value for array in arrays.values()), *map(float, factors.values()))


def _check(arrays: dict[str, Array], right: bool, rank_of_a: int) -> None:
    b = arrays["b"]
    if b.type.element.name not in ("f32", "f64"):
        raise ArgumentError(f"b holds {b.type.element.name}, but must hold f32 or f64")
    if len(b.shape) != 2:
        raise ArgumentError(f"b has the shape {b.shape}, but must be a matrix")
    for name, array in arrays.items():
        found, wanted = array.type.element.name, b.type.element.name
        if found != wanted:
            raise ArgumentError(f"{name} holds {found}, but must hold {wanted}, as b does")
        shape = (b.shape[right],) * rank_of_a if name == "a" else b.shape
        if array.shape != shape:
            raise ArgumentError(
                f"{name} has the shape {array.shape}, but must have {shape}, as b has {b.shape}"
            )


@functools.lru_cache(KEPT_FUNCTIONS)
def _function(
    build: _Builder, operands: Parameters, flags: tuple[str, ...], target: str, device: int
) -> Function:
    def product(inputs: dict[str, ir.Value]) -> ir.OpView:
        d = shaped.empty_of(inputs["b"].type, sizes_of(inputs["b"]))
        return build(**inputs, d=d, **dict.fromkeys(flags, True))

    return compile_op(build.__name__, operands, product, target, device)
