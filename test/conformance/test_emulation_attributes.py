"""The effect of each attribute of the emulation descriptor, and the accuracy that it gives."""

import itertools

import numpy as np
import pytest

from .cases import F32, F64
from .ir_text import run, verify

PROBLEM = F64.but(m=64, n=48, k=96, mantissa_bits=True)


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def emulating(request):
    """A target whose library emulates."""
    return request.param


def _emulate(target, settings, inputs=None):
    problem = PROBLEM.but(emulation=f"fixed_point, {settings}")
    results, _ = run(problem, inputs, target=target)
    return results["d"], int(results["mantissa_bits"])


def _fixed(target, bits, inputs=None):
    settings = f"strategy = eager, mantissa_control = fixed, max_mantissa_bits = {bits}"
    return _emulate(target, settings, inputs)


def _error(d, inputs=None):
    """The largest error, relative to the sum of the terms' magnitudes."""
    a, b = (x.astype(np.longdouble) for x in (inputs or PROBLEM.inputs()).values())
    return float((np.abs(d - a @ b) / (np.abs(a) @ np.abs(b))).max())


def _badly_scaled(span):
    """A's large columns meet B's small rows, so that every term matters."""
    a, b = PROBLEM.inputs().values()
    along_k = 2.0 ** np.linspace(-span, span, PROBLEM.k).round()
    rows = 2.0 ** np.linspace(-200, 200, PROBLEM.m).round()
    return {"a": a * along_k * rows[:, None], "b": b / along_k[:, None]}


def test_the_descriptor_turns_emulation_on(emulating):
    native, _ = run(PROBLEM.but(mantissa_bits=False), target=emulating)
    coarse, _ = _fixed(emulating, 15)
    assert _error(native["d"]) < 1e-15
    assert 1e-8 < _error(coarse) < 1e-3


def test_the_strategy_decides_whether_to_emulate(emulating):
    """On so small a problem, native f64 is faster."""
    assert _emulate(emulating, "strategy = eager")[1] >= 53
    d, bits = _emulate(emulating, "strategy = performant")
    assert bits == -1
    assert _error(d) < 1e-15


@pytest.mark.parametrize("control", ["dynamic", "fixed"])
def test_special_values_survive(emulating, control):
    inputs = PROBLEM.inputs()
    inputs["a"][1, 2], inputs["a"][3, 4], inputs["b"][5, 6] = np.nan, np.inf, -np.inf
    settings = f"strategy = eager, mantissa_control = {control}, max_mantissa_bits = 79"
    d, _ = _emulate(emulating, f"{settings}, special_values = all", inputs)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(d, inputs["a"] @ inputs["b"], rtol=0, atol=1e-13)
    d, _ = _emulate(emulating, f"{settings}, special_values = none")
    assert _error(d) < 1e-15


def test_mantissa_control_fits_the_bits_to_the_data_or_not(emulating):
    spans = (0, 4)
    dynamic = [_emulate(emulating, "strategy = eager", _badly_scaled(x))[1] for x in spans]
    fixed = [_fixed(emulating, 39, _badly_scaled(x))[1] for x in spans]
    assert dynamic[0] < dynamic[1]
    assert fixed[0] == fixed[1] < dynamic[0]


def test_the_error_falls_as_the_bit_count_rises(emulating):
    counts = (15, 23, 31, 39, 47)
    errors = [_error(_fixed(emulating, bits)[0]) for bits in counts]
    assert all(finer < coarser / 16 for coarser, finer in itertools.pairwise(errors))
    assert all(error < 2.0 ** (4 - bits) for bits, error in zip(counts, errors, strict=True))


def test_the_offset_moves_the_dynamic_bit_count(emulating):
    d, bits = _emulate(emulating, "strategy = eager")
    coarse, fewer = _emulate(emulating, "strategy = eager, mantissa_bit_offset = -24")
    assert 16 < bits - fewer <= 32
    assert _error(coarse) > 100 * _error(d)


def test_the_bit_count_is_reported(emulating):
    assert [_fixed(emulating, bits)[1] for bits in (23, 39)] == [23, 39]


@pytest.mark.parametrize("span", [0, 4, 30, 300])
def test_dynamic_control_is_as_accurate_as_f64(emulating, span):
    inputs = _badly_scaled(span)
    d, _ = _emulate(emulating, "strategy = eager", inputs)
    assert _error(d, inputs) <= 2 * _error(inputs["a"] @ inputs["b"], inputs)


@pytest.mark.parametrize("emulating", ["host"])
def test_bf16x9_builds_each_product_from_slices(emulating):
    """Each result is one product, which f32 rounds once and slices round several times.

    On Hopper, cuBLASLt accepts the request and multiplies in f32.
    """
    problem = F32.but(m=64, n=64, k=64)
    inputs = problem.inputs()
    inputs["b"] = np.diag(inputs["b"][0])
    rounded_once = inputs["a"] * inputs["b"].diagonal()
    native, _ = run(problem, inputs, target=emulating)
    sliced, _ = run(problem.but(emulation="bf16x9, strategy = eager"), inputs, target=emulating)
    assert np.array_equal(native["d"], rounded_once)
    assert not np.array_equal(sliced["d"], rounded_once)
    np.testing.assert_array_max_ulp(sliced["d"], rounded_once, maxulp=4)


def test_bf16x9_is_as_accurate_as_f32(library):
    problem = F32.but(emulation="bf16x9, strategy = eager", bias="f32", activation="relu")
    verify(problem, target=library)


def test_an_epilogue_follows_emulation(library):
    emulation = "fixed_point, strategy = eager"
    verify(F64.but(emulation=emulation, c="f64", bias="f64", activation="relu"), target=library)
