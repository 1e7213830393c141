"""The formulas of the table's activations. The legalizer emits them, and the matcher seeks them."""

# mypy: enable-error-code="exhaustive-match"

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mublaslt_dialect.definitions import Activation


class Gate(NamedTuple):
    """An activation `x * (1 + curve(x)) / 2`, on any values that have `+` and `*`."""

    row: Activation
    scale: float
    apply: Callable[[str, Any], Any]
    """Applies "erf", "tanh" or "exp" to such a value."""

    def value(self, x: Any) -> Any:
        return x * ((self._curve(x) + 1) * 0.5)

    def derivative(self, x: Any) -> Any:
        curve = self._curve(x)
        return (curve + 1 + x * self._slope(x, curve)) * 0.5

    def _curve(self, x: Any) -> Any:
        match self.row.curve:
            case "erf":
                return self.apply("erf", x * math.sqrt(0.5))
            case "tanh":
                inner = x + x * x * x * self.row.cubic if self.row.cubic else x
                return self.apply("tanh", inner * self.scale)
            case "ramp":
                raise ValueError(f"{self.row.word} has no gate")

    def _slope(self, x: Any, curve: Any) -> Any:
        match self.row.curve:
            case "erf":
                return self.apply("exp", x * x * -0.5) * math.sqrt(2 / math.pi)
            case "tanh":
                slope, cubic = curve * curve * -1 + 1, self.row.cubic
                return (slope * (x * x * (3 * cubic) + 1) if cubic else slope) * self.scale
            case "ramp":
                raise ValueError(f"{self.row.word} has no gate")
