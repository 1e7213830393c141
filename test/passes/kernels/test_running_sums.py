"""A device takes a long row's maximum and its sum of exponentials in one sweep."""

import numpy as np
import pytest
from kernel_programs import Program, minus_infinity
from test_kernel_sources import embedded_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def statistics(program, data, guards=False):
    """The maximum and the sum. With `guards` an infinite maximum counts as 0, as in logsumexp."""
    x = program.argument(data)
    top = data.max(1, keepdims=True, initial=-np.inf)
    shift = peak = program.reduce("arith.maximumf", minus_infinity(x.element), top, x, [1])
    if guards:
        body = """%zero = arith.constant 0.0 : T
                  %is_infinite = math.isinf %a : T
                  %r = arith.select %is_infinite, %zero, %a : T"""
        shift = program.map(body.replace("T", x.element), np.where(np.isinf(top), 0, top), peak)
    exact = np.exp(data.astype(np.longdouble) - shift.data)
    shifted = program.apply("arith.subf", data - shift.data, x, shift)
    weights = program.apply("math.exp", exact.astype(data.dtype), shifted)
    total = exact.sum(1, keepdims=True).astype(data.dtype)
    return [peak, program.reduce("arith.addf", 0.0, total, weights, [1])]


def loops_that_load(columns, numerics="default"):
    program = Program()
    source = program.source(statistics(program, np.zeros((40, columns), np.float32)))
    kernel = embedded_source(source, numerics).decode().split("__global__")[-1]
    return sum("w0)[" in loop for loop in kernel.split("= across(")[:2])


def test_a_row_is_read_once_unless_every_rounding_counts():
    assert [loops_that_load(columns) for columns in (4095, 4097, 50_257)] == [1, 1, 1]
    assert loops_that_load(50_257, "strict") == 2


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sum_is_accurate_in_any_order(target, dtype, dynamic):
    program, results = Program(dynamic), []
    for columns in (1, 7, 4095, 4097, 16_384, 16_388, 120_001):
        rising = np.linspace(0, 1, columns)
        noise = np.random.default_rng(columns).standard_normal(columns)
        rows = [rising * 1e-3, rising * 3, rising * 200, rising * -200, noise, noise + 1e4]
        results += statistics(program, np.array([*rows, rising * 0 + 0.1], dtype))
    program.check(results, target, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("guards", [False, True])
def test_infinities_and_nan_give_what_two_sweeps_give(target, guards, dynamic):
    largest = np.finfo(np.float32).max
    rows = []
    for rest in (-np.inf, -largest, 0, largest):
        for special in (-np.inf, -largest, 50, largest, np.inf, np.nan):
            for place in (0, 4500, 9000):
                rows.append(np.full(9001, rest, np.float32))
                rows[-1][place] = special
    program = Program(dynamic)
    program.check(statistics(program, np.array(rows), guards), target, rtol=2e-7)


def test_an_empty_row_sums_to_zero(target):
    program = Program(dynamic=True)
    program.check(statistics(program, np.zeros((3, 0), np.float32)), target)
