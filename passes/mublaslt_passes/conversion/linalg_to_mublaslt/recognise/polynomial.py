"""The normal form of a scalar function: a polynomial over variables and applied functions.

Two spellings that differ by association, distribution or the place of a factor get one form.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

_MOST_TERMS = 64


class NoNormalFormError(Exception):
    """The function is too large, or simplifying it would change what infinity gives."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """A variable, or a function of polynomials."""

    name: str
    number: int
    args: tuple[Polynomial, ...] = ()


Monomial: TypeAlias = "frozenset[tuple[Symbol, int]]"

_ONE: Monomial = frozenset()


@dataclass(frozen=True, eq=False)
class Polynomial:
    terms: Mapping[Monomial, float]

    @staticmethod
    def of(item: Polynomial | Symbol | float) -> Polynomial:
        if isinstance(item, Polynomial):
            return item
        if isinstance(item, Symbol):
            return Polynomial({frozenset({(item, 1)}): 1.0})
        if not math.isfinite(item):
            raise NoNormalFormError
        return Polynomial({_ONE: item} if item else {})

    @property
    def constant(self) -> float | None:
        """The value, if it is the same everywhere."""
        return self.terms.get(_ONE, 0.0) if self.terms.keys() <= {_ONE} else None

    @property
    def leading(self) -> float:
        """The coefficient of the simplest term that is not constant."""
        varying = [term for term in self.terms if term]
        if not varying:
            raise NoNormalFormError
        return self.terms[min(varying, key=lambda t: sorted((s.number, n) for s, n in t))]

    @property
    def symbols(self) -> set[Symbol]:
        return {symbol for term in self.terms for symbol, _ in term}

    def linear(self) -> tuple[float, float, Symbol] | None:
        """`(a, b, s)`, if this is `a + b * s`."""
        varying = [term for term in self.terms if term]
        if len(varying) != 1 or len(varying[0]) != 1:
            return None
        ((symbol, power),) = varying[0]
        return (self.terms.get(_ONE, 0.0), self.terms[varying[0]], symbol) if power == 1 else None

    def coefficient(self, term: Polynomial) -> float:
        return self.terms.get(next(iter(term.terms)), 0.0)

    def is_close(self, other: Polynomial, tolerance: float) -> bool:
        """Whether the terms are the same, with coefficients within a relative `tolerance`."""
        return self.terms.keys() == other.terms.keys() and all(
            math.isclose(value, other.terms[term], rel_tol=tolerance)
            for term, value in self.terms.items()
        )

    def __add__(self, other: Polynomial | float) -> Polynomial:
        terms = dict(self.terms)
        for term, value in Polynomial.of(other).terms.items():
            _accumulate(terms, term, value)
        return Polynomial(terms)

    def __mul__(self, other: Polynomial | float) -> Polynomial:
        right = Polynomial.of(other)
        if {self.constant, right.constant} == {0, None}:
            raise NoNormalFormError
        terms: dict[Monomial, float] = {}
        for first, a in self.terms.items():
            for second, b in right.terms.items():
                powers = dict(first)
                for symbol, power in second:
                    powers[symbol] = powers.get(symbol, 0) + power
                _accumulate(terms, frozenset(powers.items()), a * b)
        return Polynomial(terms)

    def __neg__(self) -> Polynomial:
        return self * -1.0

    def __sub__(self, other: Polynomial | float) -> Polynomial:
        return self + -Polynomial.of(other)

    def __rsub__(self, other: float) -> Polynomial:
        return -self + other

    def __pow__(self, exponent: int) -> Polynomial:
        return functools.reduce(Polynomial.__mul__, [self] * exponent)


def _accumulate(terms: dict[Monomial, float], term: Monomial, value: float) -> None:
    old = terms.pop(term, 0.0)
    # 2x - x is not x at infinity. Terms in tanh or erf do cancel, as in (1 - t)(1 + t).
    is_bounded = not term or any(symbol.name in ("tanh", "erf") for symbol, _ in term)
    if (old * value < 0 and not is_bounded) or not value or not math.isfinite(old + value):
        raise NoNormalFormError
    if len(terms) >= _MOST_TERMS:
        raise NoNormalFormError
    if abs(old + value) > 1e-12 * abs(value):
        terms[term] = old + value
