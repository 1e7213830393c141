"""Tells whether an expression is an activation or the derivative of one, by its normal form."""

from __future__ import annotations

import contextlib
import functools
from typing import NamedTuple

from mublaslt_dialect.definitions import FORWARD, GATED
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.builder import FLOAT_PREDICATES
from mublaslt_passes.target.activations import Gate

from ..read.expression import Node, ancestry, loads_in, only_rounds
from ..read.reader import Reader
from . import expansions
from .algebra import Algebra, Condition, kept
from .polynomial import NoNormalFormError, Polynomial

# How far a coefficient may be from the true one, by the coarsest type that the function is
# computed in: a product of two constants rounded to that type, or written with six digits.
TOLERANCES = {"bf16": 6e-3, "f16": 1e-3, "f32": 5e-6, "f64": 1e-7}

# For each ordering of `arith.cmpf`: whether it means "greater", is inclusive, and holds for NaN.
ORDERINGS = {
    code: (name[1] == "g", name[2] == "e", name[0] == "u")
    for code, name in enumerate(FLOAT_PREDICATES)
    if name[1:] in ("gt", "ge", "lt", "le")
}
BOUNDS = {"max": (1, True), "min": (-1, True), "maxnum": (1, False), "minnum": (-1, False)}

_CURVED = frozenset({"tanh", "erf", "erfc", "exp", "compare"})
_MOST_EXPANSIONS = 256


class Activation(NamedTuple):
    """`name` applied to `scale` times the input. No name means no activation."""

    name: str | None
    scale: float
    drops_nan: bool = False
    saved: Node | None = None
    """For a backward activation, the forward value at which it is taken."""


def find_activation(reader: Reader, node: Node, source: Node) -> Activation | None:
    """`node` as a function of `source`, on which alone in the chain it depends."""
    region = [item for item in ancestry([node], stop={source}) if item is not source]
    arrays = [item for item in region if item.kind == "load"]
    saved = None
    if arrays:
        found = _saved_value(reader, arrays, any(item.kind in _CURVED for item in region))
        if found is None:
            return None
        saved, expanded = found
        region = _expanded_region(reader, node, {source, saved}, expanded)
    computed = [item.type for item in region if item.kind != "cast"]
    algebra = Algebra(max((TOLERANCES.get(name, 0.0) for name in computed), default=0.0))
    x, z = algebra.call("x"), algebra.call("z")
    values: dict[Node, Polynomial | Condition] = {saved or source: z, source: x}
    with contextlib.suppress(NoNormalFormError):
        for item in region:
            definition = reader.definition(item) if item.kind == "load" else None
            values[item] = values[definition] if definition else _apply(algebra, item, values)
        form = values[node]
        if isinstance(form, Polynomial) and saved is None:
            return _forward(algebra, form, x)
        if isinstance(form, Polynomial) and saved is not None:
            backward = _backward(algebra, form, x, z, saved)
            is_masked = backward is not None and backward.name == "drelu"
            return None if is_masked and not _compares_only(reader, region, saved) else backward
    return None


def _compares_only(reader: Reader, region: list[Node], saved: Node) -> bool:
    """A mask holds the signs of `saved`, which a rounding or a factor may take to 0."""
    compared = [arg for item in region if item.kind == "compare" for arg in item.args]
    return all(arg.kind == "constant" or reader.bare(arg) is reader.bare(saved) for arg in compared)


def _forward(algebra: Algebra, form: Polynomial, x: Polynomial) -> Activation | None:
    scale = form.coefficient(x)
    if scale and algebra.same(form, x * scale):
        return Activation(None, scale)
    if gate := kept(form):
        test, value = gate
        scale = value.coefficient(x)
        is_relu = scale and algebra.same(value, x * scale)
        if is_relu and algebra.same(test.margin * abs(scale), value):
            return Activation("relu", scale, drops_nan=not test.if_nan)
    if scale:
        for each in _gates(algebra):
            if algebra.same(form, each.value(x * (2 * scale))):
                return Activation(each.row.word, 2 * scale)
    return None


def _backward(
    algebra: Algebra, form: Polynomial, x: Polynomial, z: Polynomial, saved: Node
) -> Activation | None:
    if gate := kept(form):
        test, value = gate
        scale = value.coefficient(x)
        is_scaled = scale and algebra.same(value, x * scale)
        if is_scaled and algebra.same(test.margin, z) and not test.inclusive:
            return Activation("drelu", scale, drops_nan=not test.if_nan, saved=saved)
    if scale := 2 * form.coefficient(x):
        for each in _gates(algebra):
            if each.row.backward and algebra.same(form, x * scale * each.derivative(z)):
                return Activation(each.row.backward, scale, saved=saved)
    return None


def _gates(algebra: Algebra) -> list[Gate]:
    apply = functools.partial(_arithmetic, algebra)
    rows = [row for word, row in FORWARD.items() if word in GATED]
    return [Gate(row, scale, apply) for row in rows for scale in row.scales]


def _saved_value(
    reader: Reader, arrays: list[Node], is_curved: bool
) -> tuple[Node, set[Node]] | None:
    """The one array from which `arrays` are computed, and the loads on the way to it.

    It is the nearest such array beyond a comparison or a transcendental function. Going back from
    the load with the longest history first makes the paths meet there.
    """
    frontier, expanded = set(arrays), set[Node]()
    while len(expanded) < _MOST_EXPANSIONS:
        if is_curved and len(frontier) == 1:
            return frontier.pop(), expanded
        readable = [load for load in frontier if reader.definition(load)]
        if not readable or len(frontier) - len(readable) > 1:
            return None
        latest = readable[0]
        for load in readable[1:]:
            latest = load if _is_defined_after(load, latest) else latest
        definition = reader.definition(latest)
        assert definition is not None
        expanded.add(latest)
        frontier = (frontier | set(loads_in(definition))) - expanded
        is_curved = is_curved or any(item.kind in _CURVED for item in ancestry([definition]))
    return None


def _is_defined_after(first: Node, second: Node) -> bool:
    assert first.value is not None and second.value is not None
    one, other = first.value.owner.operation, second.value.owner.operation
    return bool(one != other and one.block == other.block and other.is_before_in_block(one))


def _expanded_region(
    reader: Reader, node: Node, leaves: set[Node], expanded: set[Node]
) -> list[Node]:
    """What lies between `node` and `leaves`, arguments and definitions first."""
    order, seen, pending = [], set(leaves), [(node, False)]
    while pending:
        item, is_ready = pending.pop()
        if is_ready:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            definition = reader.definition(item) if item in expanded else None
            needs = [definition] if definition else item.args
            pending += [(item, True), *((need, False) for need in needs)]
    return order


def _apply(
    algebra: Algebra, node: Node, values: dict[Node, Polynomial | Condition]
) -> Polynomial | Condition:
    if node.kind == "constant" and not elements.is_complex(node.type):
        return Polynomial.of(float(node.constant))
    args = [values[arg] for arg in node.args]
    numbers = [arg for arg in args if isinstance(arg, Polynomial)]
    if args and isinstance(args[0], Condition) and len(numbers) == len(args) - 1:
        if node.kind == "select":
            return expansions.select(algebra, args[0], *numbers)
        if node.name == "arith.xori" and numbers[0].constant:
            return args[0].negated()
    if not args or len(numbers) != len(args):
        raise NoNormalFormError
    if node.kind == "compare" and node.predicate in ORDERINGS:
        is_greater, inclusive, if_nan = ORDERINGS[node.predicate]
        left, right = numbers if is_greater else numbers[::-1]
        return Condition(left - right, inclusive, if_nan)
    if node.type not in TOLERANCES:
        raise NoNormalFormError
    return numbers[0] if only_rounds(node) else _arithmetic(algebra, node.kind, *numbers)


def _arithmetic(algebra: Algebra, kind: str, x: Polynomial, *rest: Polynomial) -> Polynomial:
    match kind, rest:
        case "add", (y,):
            return x + y
        case "sub", (y,):
            return x - y
        case "mul", (y,):
            return x * y
        case "div", (y,):
            return expansions.divide(algebra, x, y)
        case "fma", (y, addend):
            return x * y + addend
        case "neg", ():
            return -x
        case "pow", (y,) if y.constant in (1, 2, 3, 4):
            return x ** int(y.constant or 1)
        case (("tanh" | "erf"), ()):
            return algebra.odd(kind, x)
        case "erfc", ():
            return 1 - algebra.odd("erf", x)
        case (("exp" | "abs"), ()):
            return algebra.call(kind, x)
        case _, (y,) if kind in BOUNDS:
            return algebra.bound(x, y, *BOUNDS[kind])
    raise NoNormalFormError
