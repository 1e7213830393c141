"""Counts the work of JAX's products, of every kind and at any depth."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from .equations import bodies

_CUSTOM_CALLS = {"ffi_call", "pure_callback", "io_callback"}
_HOLDS_A_PRODUCT = re.compile(r"stablehlo\.(dot|convolution)|ragged_dot")


def flops(equation: Any) -> int:
    """The multiplications and additions of the products in it; a while loop counts once."""
    name = equation.primitive.name.removesuffix("_wrapper")
    if name in _PRODUCTS:
        return int(_PRODUCTS[name](equation))
    if name.startswith("dot_product_attention"):
        return _attention(equation)
    if _may_hide_a_product(equation):
        # The least that a product over its largest array would take.
        atoms = (*equation.invars, *equation.outvars)
        return 2 * max(getattr(atom.aval, "size", 1) for atom in atoms)
    return int(sum(map(flops, _inner(equation))) * _repeats(equation))


def flops_are_known(equation: Any) -> bool:
    return not _may_hide_a_product(equation) and all(map(flops_are_known, _inner(equation)))


def _inner(equation: Any) -> list[Any]:
    return [each for body in bodies(equation) for each in getattr(body, "jaxpr", body).eqns]


def _may_hide_a_product(equation: Any) -> bool:
    if equation.primitive.name == "call_exported":
        return bool(_HOLDS_A_PRODUCT.search(equation.params["exported"].mlir_module()))
    return equation.primitive.name in _CUSTOM_CALLS and bool(equation.invars and equation.outvars)


def _repeats(equation: Any) -> int:
    """The length of a scan, or the size of a Pallas kernel's grid."""
    grid = getattr(equation.params.get("grid_mapping"), "grid", ())
    sizes = (equation.params.get("length", 1), *grid)
    return math.prod(size for size in sizes if isinstance(size, int))


def _shape(atom: Any) -> tuple[int, ...]:
    return tuple(atom.aval.shape)


def _work(equation: Any, depth: int) -> int:
    """Of a result whose every element is a sum of `depth` products."""
    return 2 * depth * math.prod(_shape(equation.outvars[0]))


def _dot(equation: Any) -> int:
    (contracted, _), _ = equation.params["dimension_numbers"]
    return _work(equation, math.prod(_shape(equation.invars[0])[axis] for axis in contracted))


def _ragged_dot(equation: Any) -> int:
    """Each element of the left operand meets the columns of one group."""
    numbers = equation.params["ragged_dot_dimension_numbers"]
    (_, contracted), (_, batch) = numbers.dot_dimension_numbers
    left, right = map(_shape, equation.invars[:2])
    others = {*contracted, *batch, *numbers.rhs_group_dimensions}
    return 2 * math.prod(left) * math.prod(n for axis, n in enumerate(right) if axis not in others)


def _convolution(equation: Any) -> int:
    kernel, axes = _shape(equation.invars[1]), equation.params["dimension_numbers"].rhs_spec
    return _work(equation, math.prod(kernel[axis] for axis in axes[1:]))


def _attention(equation: Any) -> int:
    """cuDNN's kernels: two products forward, and four backward."""
    query, key = map(_shape, equation.invars[:2])
    heads_come_first = bool(equation.params.get("layout"))
    products = 4 if "bwd" in equation.primitive.name else 2
    return 2 * products * math.prod(query) * key[2 if heads_come_first else 1]


_PRODUCTS: dict[str, Callable[[Any], int]] = {
    "dot_general": _dot,
    "scaled_dot": _dot,
    "ragged_dot_general": _ragged_dot,
    "scaled_matmul": lambda equation: _work(equation, _shape(equation.invars[0])[-1]),
    "conv_general_dilated": _convolution,
}
