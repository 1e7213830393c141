"""Generated programs against NumPy. long_run.py runs many more."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings, strategies

from . import contractions
from .bounds import DTYPES, roundoff
from .builder import Axis, Builder, Library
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
    assert {"transpose_a", "transpose_b", "alpha", "c", "bias", "dequantize_b"} <= absorbed


def test_the_bounds_are_tight_enough_to_show_small_errors():
    """The two GELU forms differ by up to 5e-4."""
    noticed = results = 0
    for number in range(200):
        program = generate(Choices.from_seed(number))
        if program.long_axes or "f16" in program.source or "f8" in program.source:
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


def test_some_programs_update_an_argument_in_place():
    drawn = [generate(Choices.from_seed(number)) for number in range(100)]
    sources = "".join(program.source for program in drawn if program.in_place)
    assert all(op in sources for op in ("tensor.scatter", "tensor.insert_slice"))


def test_every_fifth_program_has_a_long_axis():
    drawn = [generate(Choices.from_seed(number)).long_axes for number in range(100)]
    assert [len(axes) for axes in drawn] == [0, 0, 0, 0, 1] * 20
    long_axes = [axis for axes in drawn for axis in axes]
    assert {role for role, _ in long_axes} == set("bmnk")
    assert sum(role == "k" and length > 2**15 for role, length in long_axes) >= 3


@pytest.mark.parametrize("types", contractions.TYPES, ids=" ".join)
def test_one_lost_or_doubled_term_in_a_million_shows(types):
    sum_rounding = 2.0**-13 if types[0].startswith("f8") else 0
    builder = Builder(Choices.replaying([4]), Library(sum_rounding=sum_rounding))
    builder.long_axis = k = Axis(2**20)
    a, b = contractions.operands(builder, types, (k,), (k,), ())
    zero = builder.filled(0, types[2], ())
    with np.errstate(all="ignore"):
        expected = contractions.contract(builder, "dot", (k,), a, b, zero)
    terms = a.value.centre * b.value.centre
    assert terms[0] and terms[2**14] and terms[-1]
    assert terms.all() or max(roundoff(types[2]), sum_rounding) > 2.0**-14
    smallest = min(np.unique(terms[terms != 0]), key=abs)
    sums = (terms.sum() + np.array([0, -smallest, smallest])).astype(DTYPES[types[2]])
    assert expected.value.violations(sums).tolist() == [False, True, True]
