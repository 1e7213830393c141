"""The function that attention applies to a score, and the masks in it."""

from __future__ import annotations

import math
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import (
    STEP,
    TRUE,
    Node,
    const,
    float_value,
    is_float,
    node,
    ordered,
)

# What the masks do to a score, and so to a tile of scores.
ABSENT, FAINT, MIXED, PLAIN = range(4)


def raw_score() -> Node:
    """The product of a query and a key. Only what is made of it depends on STEP."""
    return node("carried", "f32", (), 0)


def is_rounding(value: Node) -> bool:
    return value.op == "decode" and value.args[0].op == "encode" and value.attr in ("f16", "bf16")


def simplified(score: Node) -> Node:
    """With the freedom of `default` numerics, unless something is decided by the score."""
    nodes = ordered([score])
    decides = ("cmpf", "fptosi", "fptoui", "bitcast", "remf")
    steps = ("floor", "ceil", "round", "roundeven", "trunc", "copysign")
    if any(n.depends & STEP and (n.op in decides or n.attr in steps) for n in nodes):
        return score
    return scalars.rewrite([score], {}, _simplified_step)[0]


def _simplified_step(value: Node) -> Node:
    if not value.depends & STEP:
        return value
    # A rounding after a mask stays, since it decides what a wholly masked row gives.
    if is_rounding(value) and _is_of_the_score_alone(value):
        return value.args[0].args[0]
    if value.op not in ("mulf", "divf", "addf"):
        return value
    first, last = value.args
    if value.op != "divf" and first.op == "const":
        first, last = last, first
    if value.op == "addf":
        return value if _magnitude(last) else first
    if not _is_moderate(_magnitude(last)):
        return node(value.op, value.type, value.args)
    factor = 1 / float_value(last) if value.op == "divf" else float_value(last)
    earlier = _magnitude(first.args[1]) if first.op == "mulf" else math.inf
    # A factor that makes a mask overflow stays apart too.
    if _is_moderate(abs(factor) * earlier) and (earlier <= 1 or _is_of_the_score_alone(first)):
        first, factor = first.args[0], factor * float_value(first.args[1])
    return first if factor == 1 else scalars.binary("mulf", first, factor)


def _is_moderate(magnitude: float) -> bool:
    return 1e-30 < magnitude < 1e30


def _is_of_the_score_alone(value: Node) -> bool:
    nodes = ordered([value])
    return all(n.depends & STEP or _magnitude(n) < 1e4 for n in nodes)


def _magnitude(value: Node) -> float:
    """That of a floating-point constant. Anything else may be of any size."""
    return abs(float_value(value)) if value.op == "const" and is_float(value.type) else math.inf


class Masks(NamedTuple):
    unmasked: Node
    """The score where the masks leave it alone."""
    effect: Node
    """An i32 from ABSENT to PLAIN, which does not depend on the score."""


def faint_for(element: str) -> float:
    """A mask hides a key if it adds this or less. f16 has no number as low as the others'."""
    return -6e4 if element == "f16" else -0.99e9


def masks_of(score: Node, faint: float) -> Masks:
    """A key is absent where a mask gives it -inf, and faint where that is `faint` or less."""
    unmasked, is_plain, level = _take_apart(score, faint)
    if is_plain is TRUE:
        return Masks(score, const("i32", PLAIN))
    effect = scalars.select(is_plain, const("i32", PLAIN), MIXED)
    for kind, limit in ((FAINT, faint), (ABSENT, -math.inf)):
        effect = scalars.select(scalars.compare("ole", level, limit), const("i32", kind), effect)
    return Masks(unmasked, effect)


def cautious_effect(score: Node, faint: float) -> Node:
    """The masks' effect, but at most FAINT on a key that is not far above the faint ones.

    A key may be sunk by more than the masks, so this is the whole function on a product of 0.
    """
    effect, (_, _, level) = masks_of(score, faint).effect, _take_apart(score, faint)
    if not _may_be_faint(level):
        return effect
    (at_zero,) = scalars.rewrite([score], {raw_score(): const("f32", 0.0)})
    is_strong = scalars.compare("ogt", at_zero, faint / 2)
    return scalars.select(is_strong, effect, scalars.binary("minsi", effect, FAINT))


def _may_be_faint(level: Node) -> bool:
    """False if the masks only choose among 0 and -inf, or scale them."""
    steps = ("select", "addf", "mulf", "encode", "decode")
    nodes = ordered([level], children=lambda n: n.args[n.op == "select" :] * (n.op in steps))
    ends = (n for n in nodes if n.op not in steps)
    return any(n.op != "const" or -math.inf < float_value(n) < 0 for n in ends)


def _take_apart(value: Node, faint: float) -> tuple[Node, Node, Node]:
    """The value without its masks, where they do nothing, and what they alone make of 0."""
    moving = [n for n in value.args if n.depends & STEP]
    if is_rounding(value):
        unmasked, is_plain, level = _take_apart(value.args[0].args[0], faint)
        again = (scalars.rewrite([value], {value.args[0].args[0]: n})[0] for n in (unmasked, level))
        return next(again), is_plain, next(again)
    if len(moving) != 1 or value.type != "f32":
        return value, TRUE, const("f32", 0.0)
    (inner,), other = moving, next((n for n in reversed(value.args) if n not in moving), None)

    def around(replacement: Node) -> Node:
        return scalars.rebuild(value, tuple(replacement if n is inner else n for n in value.args))

    is_choice = value.op == "select" and inner is not value.args[0]
    is_addend = value.op == "addf" or (value.op == "subf" and inner is value.args[0])
    is_factor = value.op == "mulf" and other and other.op == "const" and float_value(other) > 0
    is_floor = value.op == "maximumf" and other and other.op == "const" and float_value(other) < 0
    if other is None or not (is_choice or is_addend or is_factor or is_floor):
        return value, TRUE, const("f32", 0.0)
    unmasked, is_plain, level = _take_apart(inner, faint)
    if is_choice:
        condition = value.args[0]
        chosen = condition if inner is value.args[1] else scalars.invert(condition)
        return unmasked, scalars.both(is_plain, chosen), around(level)
    if not is_addend:
        return around(unmasked), is_plain, around(level)
    if not _may_mask(other, faint):
        return around(unmasked), is_plain, level
    return unmasked, scalars.both(is_plain, scalars.compare("oeq", other, 0.0)), around(level)


def _may_mask(addend: Node, faint: float) -> bool:
    """Whether it is a tensor's element or holds a huge constant, as ALiBi's term is not."""
    is_element = addend.op == "read"
    numbers = (float_value(n) for n in ordered([addend]) if n.op == "const" and n.type[0] == "f")
    return is_element or any(abs(number) >= -faint for number in numbers)


def factor_of(score: Node) -> float | None:
    """The positive constant by which the function multiplies, if that is all it does."""
    if score is raw_score():
        return 1.0
    is_scaled = score.op == "mulf" and score.args[0] is raw_score() and score.args[1].op == "const"
    return float_value(score.args[1]) if is_scaled and float_value(score.args[1]) > 0 else None
