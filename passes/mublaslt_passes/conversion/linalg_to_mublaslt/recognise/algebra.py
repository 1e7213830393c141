"""The functions that may appear in a normal form, with the identities between them."""

from __future__ import annotations

from typing import NamedTuple

from .polynomial import NoNormalFormError, Polynomial, Symbol


class Condition(NamedTuple):
    """`margin > 0`, or with `inclusive`, `margin >= 0`. For NaN it is `if_nan`."""

    margin: Polynomial
    inclusive: bool = False
    if_nan: bool = False

    def negated(self) -> Condition:
        return Condition(-self.margin, not self.inclusive, not self.if_nan)


class Algebra:
    """Makes symbols. Two are one if their arguments agree within `tolerance`."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self._symbols: dict[str, list[Symbol]] = {}
        self._count = 0

    def same(self, left: Polynomial, right: Polynomial) -> bool:
        return left.is_close(right, self.tolerance)

    def call(self, name: str, *args: Polynomial) -> Polynomial:
        known = self._symbols.setdefault(name, [])
        for symbol in known:
            if all(map(self.same, symbol.args, args)):
                return Polynomial.of(symbol)
        self._count += 1
        known.append(Symbol(name, self._count, args))
        return Polynomial.of(known[-1])

    def odd(self, name: str, x: Polynomial) -> Polynomial:
        """`tanh` or `erf`."""
        return self.call(name, x) if x.leading > 0 else -self.call(name, -x)

    def reciprocal(self, x: Polynomial) -> Polynomial:
        if x.constant is not None:
            if not x.constant:
                raise NoNormalFormError
            return Polynomial.of(1 / x.constant)
        linear = x.linear()
        if linear and linear[2].name == "exp" and linear[0] == linear[1]:
            return (1 - self.odd("tanh", linear[2].args[0] * 0.5)) * (0.5 / linear[0])
        return self.call("reciprocal", x)

    def select(self, test: Condition, yes: Polynomial, no: Polynomial) -> Polynomial:
        if yes.constant is not None and no.constant is None:
            test, yes, no = test.negated(), no, yes
        margin = test.margin * (1 / abs(test.margin.leading))
        flags = f"{test.inclusive} {test.if_nan}"
        if no.constant == 0:
            return self.call(f"keep {flags}", margin, yes * (1 / yes.leading)) * yes.leading
        return self.call(f"select {flags}", margin, yes, no)

    def bound(self, x: Polynomial, limit: Polynomial, sign: int, keeps_nan: bool) -> Polynomial:
        """The greater of the two if `sign` is 1, and the lesser if it is -1."""
        if limit.constant is None:
            x, limit = limit, x
        if limit.constant is None:
            raise NoNormalFormError
        linear = x.linear()
        is_erf = linear and linear[:2] in ((0, 1), (0, -1)) and linear[2].name == "erf"
        if is_erf and keeps_nan and limit.constant == -sign:
            return x
        return self.select(Condition((x - limit) * sign, if_nan=keeps_nan), x, limit)


def kept(x: Polynomial) -> tuple[Condition, Polynomial] | None:
    """`(c, v)`, if `x` is v where c holds and 0 elsewhere."""
    linear = x.linear()
    if not linear or linear[0] or not linear[2].name.startswith("keep "):
        return None
    _, inclusive, if_nan = linear[2].name.split()
    margin, value = linear[2].args
    return Condition(margin, inclusive == "True", if_nan == "True"), value * linear[1]
