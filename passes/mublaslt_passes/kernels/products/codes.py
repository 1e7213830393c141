"""Finds the code that a weight is decoded from: an integer that has only a few values.

The values are found by trying each byte, so it does not matter how the unpacking is spelled.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra.nodes import BITS, Node, ordered

_MOST_BITS = 8


def _truncated(a: int, b: int) -> int:
    return abs(a) // max(abs(b), 1) * (1 if (a < 0) == (b < 0) else -1)


# Those that end in `ui` get their operands without a sign.
_OPERATIONS: dict[str, Callable[..., int]] = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul,
    "andi": operator.and_, "ori": operator.or_, "xori": operator.xor,
    "maxsi": max, "maxui": max, "minsi": min, "minui": min, "extui": int, "trunci": int,
    "divsi": _truncated, "divui": _truncated,
    "remsi": lambda a, b: a - b * _truncated(a, b), "remui": lambda a, b: a % max(b, 1),
    "shli": lambda a, b: a << b % 64, "shrsi": lambda a, b: a >> b % 64,
    "shrui": lambda a, b: a >> b % 64, "extsi": int,
    "select": lambda condition, a, b: a if condition else b,
}  # fmt: skip


class _Cases(NamedTuple):
    """An integer's value, with its sign, for each value of `source`. A constant has no source."""

    source: Node | None
    values: tuple[int, ...]


class Code(NamedTuple):
    value: Node
    lowest: int


class Field(NamedTuple):
    """The integer `((load >> shift & mask) ^ flipped) + lowest`."""

    load: Node
    shift: int
    mask: int
    flipped: int
    lowest: int


def codes_of(weights: Node, most_values: int) -> Iterator[Code]:
    """The integers on the way to `weights` that span at most that many values, the last first."""
    for each, (_, values) in reversed(_all_cases(weights).items()):
        if each.depends and each.type != "i1" and max(values) - min(values) < most_values:
            yield Code(each, min(values))


def field_of(code: Node, has_sign: bool) -> Field | None:
    """None unless `code` is made from some neighbouring bits of one load, and from nothing else."""
    known = _all_cases(code)
    source, values = known.get(code, (None, ()))
    if source is None:
        return None
    inputs = known[source].values
    bits = (len(inputs) - 1).bit_length()
    origin = _origin(source, bits)
    if origin is None or {each % (1 << bits) for each in inputs} != set(range(1 << bits)):
        return None
    values = values if has_sign else tuple(each % (1 << BITS[code.type]) for each in values)
    lowest = min(values)
    width = (max(values) - lowest).bit_length()
    mask, flipped = (1 << width) - 1, values[inputs.index(0)] - lowest
    for shift in range(bits - width + 1):
        pairs = zip(inputs, values, strict=True)
        if all((each >> shift & mask ^ flipped) + lowest == value for each, value in pairs):
            return Field(origin[0], origin[1] + shift, mask, flipped, lowest)
    return None


def _origin(value: Node, bits: int) -> tuple[Node, int] | None:
    """The load that its lowest bits are copied from, and where they start in it."""
    shift = 0
    while shift + bits <= BITS[value.type]:
        if value.op == "load":
            return value, shift
        constants = [arg.attr for arg in value.args if arg.op == "const"]
        if value.op in ("shrui", "shrsi") and value.args[1].op == "const" and constants[-1] >= 0:
            shift += constants[-1]
        elif value.op == "andi" and constants:
            if ~constants[0] >> shift & (1 << bits) - 1:
                return None
        elif value.op not in ("trunci", "extui", "extsi"):
            return None
        if shift + bits > BITS[value.type]:
            return None
        value = next(arg for arg in value.args if arg.op != "const")
    return None


def _all_cases(root: Node) -> dict[Node, _Cases]:
    known: dict[Node, _Cases] = {}
    for each in ordered([root], children=_operands):
        if each.type.startswith("i") and (cases := _cases(each, known)):
            known[each] = cases
    return known


def _operands(value: Node) -> Sequence[Node]:
    return () if value.op in ("load", "variable") else value.args


def _cases(value: Node, known: dict[Node, _Cases]) -> _Cases | None:
    if value.op == "const":
        return _Cases(None, (_signed(value.attr, value.type),))
    operands = [known[arg] for arg in _operands(value) if arg in known]
    sources = {each.source for each in operands} - {None}
    function = _function(value)
    if function is None or len(operands) < len(value.args) or len(sources) > 1:
        possible = tuple(_possible(value, known))
        return _Cases(value, possible) if possible else None
    count = max(len(each.values) for each in operands)
    columns = (each.values * (count // len(each.values)) for each in operands)
    results = (_signed(function(*row), value.type) for row in zip(*columns, strict=True))
    return _Cases(next(iter(sources), None), tuple(results))


def _signed(number: int, type: str) -> int:
    half = 1 << BITS[type] - 1
    return (number + half) % (2 * half) - half


def _function(value: Node) -> Callable[..., int] | None:
    if value.op == "cmpi":
        function, has_no_sign = getattr(operator, value.attr[-2:]), value.attr.startswith("u")
    elif value.op in _OPERATIONS:
        function, has_no_sign = _OPERATIONS[value.op], value.op.endswith("ui")
    else:
        return None
    modulus = 1 << BITS[value.args[0].type]
    return (
        (lambda *operands: function(*(n % modulus for n in operands))) if has_no_sign else function
    )


def _possible(value: Node, known: dict[Node, _Cases]) -> Iterable[int]:
    """Its values, if they are few whatever its unknown operands hold."""
    operands = [known[arg].values if arg in known else () for arg in _operands(value)]
    if value.op == "select" and all(operands[1:]):
        return sorted({*operands[1], *operands[2]})
    masks = [each for each in operands if each and min(each) >= 0 and max(each) >> _MOST_BITS == 0]
    if value.op == "andi" and masks:
        return range(min(map(max, masks)) + 1)
    bits = BITS[value.type]
    if value.op in ("shrui", "shrsi") and operands[1] and 0 < min(operands[1]) < bits:
        bits -= min(operands[1])
        if value.op == "shrui":
            return range(1 << bits) if bits <= _MOST_BITS else ()
    return range(-(1 << bits - 1), 1 << bits - 1) if bits <= _MOST_BITS else ()
