"""Whether emulation pays, by the speeds in a device's profile."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# The model is rough, so emulation has to win clearly.
_MARGIN = 1.25
_SECONDS_PER_SLICE = 25e-6  # Launches, and a share of the wait for the analysis.


@dataclass(frozen=True)
class Saving:
    """Seconds saved over the native product: a sum of these, each times what its name says."""

    per_product_term: float  # batch * M * N * K
    per_operand_element: float  # batch * (M + N) * K
    per_result_element: float  # batch * M * N
    fixed: float

    def of(self, *sizes: Any) -> Any:
        """For the batch's sizes, M, N and K: numbers, or scalars of the program."""
        *batch, m, n, k = sizes
        each = m * n * (k * self.per_product_term + self.per_result_element)
        return math.prod(batch, start=each + (m + n) * k * self.per_operand_element) + self.fixed


def saving(speeds: Mapping[str, float], wide: str, narrow: str, slices: int) -> Saving | None:
    """None if it cannot pay at any size, or the speeds are not known."""
    if not {wide, narrow, "bytes"} <= speeds.keys():
        return None
    products = slices * (slices + 1) // 2
    per_term = 2 / speeds[wide] - _MARGIN * 2 * products / speeds[narrow]
    # An operand is read for the analysis and again to be cut. Each group passes over the result.
    operand_bytes, result_bytes = (
        (8 + 2 * slices, 8 * slices) if wide == "f32" else (16 + 2 * slices, 24 * slices + 24)
    )
    per_byte = -_MARGIN / speeds["bytes"]
    found = Saving(
        per_term, operand_bytes * per_byte, result_bytes * per_byte, -_SECONDS_PER_SLICE * slices
    )
    return found if per_term > 0 else None
