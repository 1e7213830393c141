"""Index arithmetic, as polynomials in a normal form.

A remainder is spelled `x - d * quotient(x, d)`, so an index that one reshape takes apart and
another puts together is the same node again.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

from mublaslt_passes.kernels.algebra.nodes import FALSE, LANE, ONE, TRUE, ZERO, Node, const, node

Terms = dict[tuple[Node, ...], int]

# Stands for a dynamic size where a decision needs a number.
_TYPICAL_SIZE = 1 << 14
_LARGEST_COEFFICIENT = 1 << 40


def index(value: int | Node) -> Node:
    return value if isinstance(value, Node) else const("i64", value)


def static(value: Node) -> int | None:
    return int(value.attr) if value.op == "const" else None


def variable(flag: int, extent: Node, number: int = 0) -> Node:
    """A counter over [0, extent)."""
    return ZERO if extent is ONE else node("variable", "i64", (extent,), (flag, number))


def terms(value: Node) -> Terms:
    """Maps each product of atoms to its coefficient. The result must not be changed."""
    if value.op == "const":
        return {(): value.attr} if value.attr else {}
    return value.terms or {(value,): 1}


def from_terms(given: Terms) -> Node:
    kept = [(atoms, coefficient) for atoms, coefficient in given.items() if coefficient]
    if not kept:
        return ZERO
    if len(kept) == 1:
        atoms, coefficient = kept[0]
        if not atoms:
            return index(coefficient)
        if coefficient == 1 and len(atoms) == 1:
            return atoms[0]
    kept.sort(key=lambda term: [atom.serial for atom in term[0]])
    places: dict[Node, int] = {}
    form = tuple((c, tuple(places.setdefault(a, len(places)) for a in atoms)) for atoms, c in kept)
    result = node("polynomial", "i64", tuple(places), form)
    result.terms = dict(kept)
    return result


def _multiply(left: Terms, right: Terms) -> Terms:
    result: Terms = {}
    for a, x in left.items():
        for b, y in right.items():
            atoms = tuple(sorted(a + b, key=lambda atom: atom.serial)) if a and b else a or b
            result[atoms] = result.get(atoms, 0) + x * y
    return result


def _accumulate(total: Terms, addend: Terms, factor: int = 1) -> Terms:
    for atoms, coefficient in addend.items():
        total[atoms] = total.get(atoms, 0) + factor * coefficient
    return total


def plus(a: Node, b: Node | int) -> Node:
    return from_terms(_accumulate(dict(terms(a)), terms(index(b))))


def minus(a: Node, b: Node | int) -> Node:
    return from_terms(_accumulate(dict(terms(a)), terms(index(b)), -1))


def times(a: Node, b: Node | int) -> Node:
    return from_terms(_multiply(terms(a), terms(index(b))))


def product(factors: Iterable[Node]) -> Node:
    return from_terms(functools.reduce(_multiply, map(terms, factors), {(): 1}))


def polynomial(form: Sequence[tuple[int, Sequence[int]]], atoms: Sequence[Node]) -> Node:
    """A polynomial node's `attr`, evaluated at `atoms`."""
    total: Terms = {}
    for coefficient, places in form:
        factors = (terms(atoms[place]) for place in places)
        _accumulate(total, functools.reduce(_multiply, factors, {(): coefficient}))
    return from_terms(total)


def is_nonnegative(value: Node) -> bool:
    if value.op == "const":
        return bool(value.attr >= 0)
    if value.op == "polynomial":
        return all(c > 0 for c, _ in value.attr) and all(map(is_nonnegative, value.args))
    if value.op == "quotient":
        return is_nonnegative(value.args[0])
    return value.op in ("variable", "size") or (value.op == "word" and value.attr[1])


def is_bounded(value: Node) -> bool:
    """Whether it is made of counters and sizes alone, and so cannot overflow."""
    if value.op == "const":
        return value.type == "i64" and abs(value.attr) < _LARGEST_COEFFICIENT
    if value.op == "polynomial" and any(abs(c) >= _LARGEST_COEFFICIENT for c, _ in value.attr):
        return False
    if value.op in ("polynomial", "quotient"):
        return all(map(is_bounded, value.args))
    return is_nonnegative(value)


def _largest(value: Node) -> Node | None:
    """An upper bound that holds no counter."""
    if not value.depends:
        return value
    if value.op == "variable":
        return minus(value.args[0], 1)
    if value.op == "quotient":
        bound = _largest(value.args[0])
        if bound is None:
            return None
        whole, rest = _divide(plus(bound, 1), value.args[1])
        return minus(whole, 1) if rest is ZERO else quotient(bound, value.args[1])
    if not all(is_nonnegative(atom) for atoms in terms(value) for atom in atoms):
        return None
    total = ZERO
    for atoms, coefficient in terms(value).items():
        if coefficient < 0 and any(atom.depends for atom in atoms):
            continue
        bounds = [bound for bound in map(_largest, atoms) if bound is not None]
        if len(bounds) < len(atoms):
            return None
        total = plus(total, times(product(bounds), coefficient))
    return total


def is_below(value: Node, limit: Node) -> bool:
    bound = _largest(value)
    return bound is not None and is_nonnegative(minus(minus(limit, 1), bound))


def _divide(value: Node, divisor: Node) -> tuple[Node, Node]:
    """Splits `value` into `whole * divisor + rest`, term by term."""
    if value is divisor:
        return ONE, ZERO
    if len(terms(divisor)) != 1:
        return ZERO, value
    ((factors, scale),) = terms(divisor).items()
    whole: Terms = {}
    rest: Terms = {}
    for atoms, coefficient in terms(value).items():
        others = list(atoms)
        for factor in factors:
            if factor in others:
                others.remove(factor)
        if not atoms and not factors:
            whole[()], rest[()] = divmod(coefficient, scale)
        elif coefficient % scale == 0 and len(others) + len(factors) == len(atoms):
            whole[tuple(others)] = coefficient // scale
        else:
            rest[atoms] = coefficient
    return from_terms(whole), from_terms(rest)


def quotient(value: Node, divisor: Node | int) -> Node:
    """Rounds down. The divisor is a size; the result means nothing if that is zero."""
    divisor = index(divisor)
    if divisor is ZERO or divisor is ONE:
        return value
    whole, rest = _divide(value, divisor)
    if rest is ZERO or (is_nonnegative(rest) and is_below(rest, divisor)):
        return whole
    if rest.op == "quotient":
        return plus(whole, quotient(rest.args[0], times(rest.args[1], divisor)))
    scale = math.gcd(*terms(divisor).values())
    for common in sorted({math.gcd(c, scale) for c in terms(rest).values()} - {1}, reverse=True):
        large, small = _divide(rest, index(common))
        if is_nonnegative(small) and is_below(small, index(common)):
            return plus(whole, quotient(large, _divide(divisor, index(common))[0]))
    return plus(whole, node("quotient", "i64", (rest, divisor)))


def remainder(value: Node, divisor: Node | int) -> Node:
    return minus(value, times(quotient(value, divisor), divisor))


def divided_up(size: int, divisor: int) -> int:
    return -(-size // divisor)


def ceil_quotient(value: Node, divisor: int) -> Node:
    return quotient(plus(value, divisor - 1), divisor)


def negative(value: Node) -> Node:
    """The condition `value < 0`."""
    if is_below(value, ZERO):
        return TRUE
    if is_below(times(value, -1), ONE):
        return FALSE
    for atoms, coefficient in terms(value).items():
        if len(atoms) == 1 and atoms[0].op == "variable" and atoms[0].attr[0] == LANE:
            # The lanes agree if the boundary falls between two vectors.
            lane, width = atoms[0], atoms[0].args[0]
            least = minus(value, lane if coefficient > 0 else minus(minus(width, 1), lane))
            if abs(coefficient) == 1 and _divide(least, width)[1] is ZERO:
                return negative(least)
    return node("negative", "i1", (value,))


def less(a: Node, b: Node | int) -> Node:
    return negative(minus(a, b))


def linearize(indices: Sequence[Node], shape: Sequence[Node]) -> Node:
    offset: Terms = {}
    for position, size in zip(indices, shape, strict=True):
        offset = _accumulate(_multiply(offset, terms(size)), terms(position))
    return from_terms(offset)


def delinearize(offset: Node, shape: Sequence[Node]) -> tuple[Node, ...]:
    indices = [ZERO] * len(shape)
    axes = [axis for axis, size in enumerate(shape) if size is not ONE]
    for axis in reversed(axes[1:]):
        outer = quotient(offset, shape[axis])
        indices[axis] = minus(offset, times(outer, shape[axis]))
        offset = outer
    if axes:
        indices[axes[0]] = offset
    return tuple(indices)


def estimate(size: Node) -> int:
    """The size, or a guess at it. It may steer speed, and never what is computed."""
    if size.op == "const":
        return int(size.attr)
    if size.op == "polynomial":
        total = sum(c * math.prod(map(estimate, atoms)) for atoms, c in terms(size).items())
        return total if total > 0 else _TYPICAL_SIZE
    if size.op == "quotient":
        return max(1, estimate(size.args[0]) // estimate(size.args[1]))
    return _TYPICAL_SIZE
