"""Builds scalar expressions, simplifying only in ways that change no result."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    FALSE,
    TRUE,
    Node,
    const,
    float_value,
    is_float,
    node,
    ordered,
)

_INDEX_ARITHMETIC = {"addi": indices.plus, "subi": indices.minus, "muli": indices.times}
_INTEGER_FOLDS = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "xori": operator.xor,
}
_FLOAT_FOLDS = {"addf": operator.add, "subf": operator.sub, "mulf": operator.mul}
_MOST_TERMS = 8
_SMALL_COEFFICIENT = 1 << 26
# The attr of a product or a quotient that is rounded on its own, and as it is spelled.
EXACT = "exact"
_WITHOUT_PRODUCT = ("absf", "ceil", "copysign", "floor", "fma", "roundeven", "sqrt", "trunc")


def _like(model: Node, value: Node | float) -> Node:
    return value if isinstance(value, Node) else const(model.type, value)


def binary(op: str, a: Node, right: Node | float) -> Node:
    b = _like(a, right)
    if a.type == "i1" and op in ("andi", "ori"):
        neutral = TRUE if op == "andi" else FALSE
        if a is b or b is neutral:
            return a
        if a is neutral:
            return b
        if "const" in (a.op, b.op):
            return invert(neutral)
    if op in ("maximumf", "minimumf") and (unit := identity(op, a.type)) in (a, b):
        return b if a is unit else a
    if a.op == b.op == "const":
        if op in _INTEGER_FOLDS:
            return const(a.type, _INTEGER_FOLDS[op](a.attr, b.attr))
        if op == "minui":
            return min(a, b, key=lambda each: each.attr % (1 << BITS[a.type]))
        if op in _FLOAT_FOLDS:
            return const(a.type, _FLOAT_FOLDS[op](float_value(a), float_value(b)))
    if op in _INDEX_ARITHMETIC and indices.is_bounded(a) and indices.is_bounded(b):
        result = _INDEX_ARITHMETIC[op](a, b)
        parts = indices.terms(result)
        if len(parts) <= _MOST_TERMS and all(_is_small(*term) for term in parts.items()):
            return result
    return node(op, a.type, (a, b))


def _is_small(atoms: Sequence[Node], coefficient: int) -> bool:
    """Whether a term cannot overflow, as index arithmetic assumes. A hash of a counter does."""
    counters = [atom for atom in atoms if atom.depends]
    if len(atoms) >= _MOST_TERMS or len(counters) > 1:
        return False
    if not atoms or abs(coefficient) < _SMALL_COEFFICIENT:
        return True
    limit = indices.index((1 << 63) // _MOST_TERMS // abs(coefficient))
    return indices.is_below(indices.product(atoms), limit)


def both(*conditions: Node) -> Node:
    return functools.reduce(functools.partial(binary, "andi"), conditions, TRUE)


def either(a: Node, b: Node) -> Node:
    return binary("ori", a, b)


def invert(condition: Node) -> Node:
    if condition.op == "xori" and condition.args[1] is TRUE:
        return condition.args[0]
    return binary("xori", condition, TRUE)


def select(condition: Node, chosen: Node, otherwise: Node | float) -> Node:
    other = _like(chosen, otherwise)
    if condition is TRUE or chosen is other:
        return chosen
    if condition is FALSE:
        return other
    return node("select", chosen.type, (condition, chosen, other))


def compare(predicate: str, a: Node, right: Node | float) -> Node:
    """Predicates are those of `arith.cmpf` and `arith.cmpi`."""
    b = _like(a, right)
    if is_float(a.type):
        if a.op == "extf" and b.op == "const":
            narrow = const("f32", float_value(b))
            if narrow.attr == b.attr:
                return compare(predicate, a.args[0], narrow)
        return node("cmpf", "i1", (a, b), predicate)
    if indices.is_bounded(a) and indices.is_bounded(b):
        if predicate in ("slt", "sge", "sgt", "sle"):
            below = indices.less(a, b) if predicate in ("slt", "sge") else indices.less(b, a)
            return below if predicate in ("slt", "sgt") else invert(below)
        difference = indices.static(indices.minus(a, b))
        if predicate in ("eq", "ne") and difference is not None:
            return const("i1", (difference == 0) == (predicate == "eq"))
    return node("cmpi", "i1", (a, b), predicate)


def within(position: Node, size: Node) -> Node:
    """The condition `0 <= position < size`."""
    if indices.is_bounded(position):
        return both(invert(indices.negative(position)), indices.less(position, size))
    return compare("ult", position, size)


def cast(op: str, value: Node, type: str) -> Node:
    if value.type == type:
        return value
    if value.op == "const":
        if op in ("extf", "truncf"):
            return const(type, float_value(value))
        if op == "extui":
            return const(type, value.attr % (1 << BITS[value.type]))
        exact = op != "sitofp" or abs(value.attr) < 1 << 53
        if op in ("extsi", "trunci", "sitofp") and value.type != "i1" and exact:
            return const(type, value.attr)
    return node(op, type, (value,))


def call(name: str, *args: Node) -> Node:
    if name == "sqrt" and args[0].op == "const" and float_value(args[0]) > 0:
        return const(args[0].type, math.sqrt(float_value(args[0])))
    return node("call", args[0].type, args, name)


def negate(value: Node) -> Node:
    return node("negf", value.type, (value,))


def encode(value: Node, format: str, storage: str) -> Node:
    if value.op == "decode" and value.attr == format:
        return value.args[0]
    return node("encode", storage, (value,), format)


def check(failed: Node, message: str) -> Node:
    return FALSE if failed is FALSE else node("check", "i1", (failed,), message)


def after(checks: Iterable[Node], value: Node) -> Node:
    live = tuple(each for each in checks if each is not FALSE)
    return node("after", value.type, (*live, value)) if live else value


def masked(guard: Node, value: Node) -> Node:
    """What a store takes that does nothing where `guard` is false."""
    if value.op == "masked":
        guard, value = both(guard, value.args[0]), value.args[1]
    return value if guard is TRUE else node("masked", value.type, (guard, value))


def guarded(access: Node, guard: Node) -> Node:
    """Makes a read, a load or a check do nothing where `guard` is false."""
    args = access.args
    if access.op == "read":
        return rebuild(access, (both(guard, args[0]), *args[1:]))
    if access.op == "load":
        return rebuild(access, (*args[:2], both(guard, args[2])))
    if access.op == "check":
        return check(both(guard, args[0]), access.attr)
    return access


def identity(combiner: str, type: str) -> Node:
    """The value that a reduction's combining operation leaves its other operand alone with."""
    top = 1 << (BITS[type] - 1)
    values = {
        "addf": -0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf,
        "maxnumf": math.nan, "minnumf": math.nan, "addi": 0, "muli": 1, "andi": -1, "ori": 0,
        "xori": 0, "maxsi": -top, "minsi": top - 1, "maxui": 0, "minui": -1, "larger": -math.inf,
    }  # fmt: skip
    return const(type, values[combiner])


COMBINERS = frozenset(
    ("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf", "addi", "muli", "andi", "ori",
     "xori", "maxsi", "minsi", "maxui", "minui")
)  # fmt: skip
_BINARY = COMBINERS | {"subi", "subf"}
_CASTS = frozenset(("extf", "truncf", "extui", "extsi", "trunci", "sitofp"))


def rebuild(old: Node, args: tuple[Node, ...]) -> Node:
    """`old` with other operands, simplified anew."""
    op = old.op
    if op == "polynomial":
        return indices.polynomial(old.attr, args)
    if op in _BINARY:
        new = binary(op, *args)
        return node(op, old.type, args, old.attr) if old.attr and new.op == op else new
    if op in _CASTS:
        return cast(op, args[0], old.type)
    match op:
        case "quotient":
            return indices.quotient(*args)
        case "negative":
            return indices.negative(*args)
        case "select":
            return select(*args)
        case "cmpi" | "cmpf":
            return compare(old.attr, *args)
        case "call":
            return call(old.attr, *args)
        case "encode":
            return encode(args[0], old.attr, old.type)
        case "check":
            return check(args[0], old.attr)
        case "masked":
            return masked(*args)
        case "after":
            return after(args[:-1], args[-1])
    return node(op, old.type, args, old.attr)


def rewrite(
    roots: Sequence[Node],
    known: dict[Node, Node],
    finish: Callable[[Node], Node] | None = None,
) -> tuple[Node, ...]:
    """Replaces the keys of `known`, which grows. `finish` may replace each rebuilt node."""
    for old in ordered(roots, known):
        args = tuple([known[arg] for arg in old.args])
        new = old if args == old.args else rebuild(old, args)
        # A node that simplified to one of its operands is finished already.
        known[old] = finish(new) if finish and new not in args else new
    return tuple(known[root] for root in roots)


def exactly(roots: Sequence[Node], operands: Iterable[Node]) -> tuple[Node, ...]:
    """Marks the steps from `operands` to `roots` that could otherwise be rounded in two ways."""

    def mark(step: Node) -> Node:
        if step.op in ("mulf", "divf"):
            return node(step.op, step.type, step.args, EXACT)
        if step.op != "call" or step.attr in _WITHOUT_PRODUCT:
            return step
        # A library's function may end in a product, which this keeps apart from what follows.
        return node("mulf", step.type, (step, const(step.type, 1.0)), EXACT)

    return rewrite(roots, {operand: operand for operand in operands}, mark)
