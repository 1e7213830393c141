"""Generated programs against NumPy. long_run.py runs many more."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings, strategies

from .check import check, check_result
from .choices import Choices
from .programs import generate, programs

TARGETS = ["host", "musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("target", TARGETS)
@seed(1)
@settings(max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=strategies.data())
def test_drawn_programs_match_numpy(target, data):
    check(data.draw(programs(target)), target)


@pytest.mark.parametrize("target", TARGETS)
def test_numbered_programs_match_numpy_and_are_fused(target):
    absorbed = set()
    for number in range(100):
        program = generate(Choices.from_seed(number), target)
        try:
            absorbed |= {name for record in check(program, target) for name in record.absorbed}
        except Exception as error:
            raise AssertionError(f"program {number}: {program!r}") from error
    assert {"transpose_a", "transpose_b", "alpha", "c", "bias"} <= absorbed


def test_the_bounds_are_tight_enough_to_show_small_errors():
    """The two GELU forms differ by up to 5e-4."""
    noticed = results = 0
    for number in range(200):
        program = generate(Choices.from_seed(number))
        if "f16" in program.source or "f8" in program.source:
            continue
        for dtype, expected in program.results:
            if dtype != np.float32 or not np.any(
                np.isfinite(expected.centre) & (expected.centre != 0)
            ):
                continue
            results += 1
            check_result(0, expected.centre.astype(dtype), dtype, expected)
            with np.errstate(all="ignore"):
                noticed += expected.violations(expected.centre * (1 + 1e-4)).any()
    assert noticed > 0.95 * results > 30
