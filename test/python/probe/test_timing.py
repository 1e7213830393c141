"""The probe times rival routes, and the compiler follows the limits that it finds."""

import dataclasses
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from mlir import ir

import mublaslt_dialect
import mublaslt_mlir as ml
import sdk_variants
from mublaslt_mlir.probe import store
from mublaslt_mlir.probe.progress import progress_line
from mublaslt_mlir.probe.resident import ResidentCall
from mublaslt_mlir.probe.timing import measure, programs, verdicts
from mublaslt_mlir.probe.timing.race import DisagreementError, Race, rising, rival
from mublaslt_mlir.probe.timing.setting import measures_limits
from mublaslt_passes.target import profiles
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import TARGETS
from mublaslt_passes.transforms.siblings.join import JoinSiblings

MUSA = dataclasses.replace(TARGETS["musa"], attention=frozenset({"kernel", "blocks"}))


def under(**limits):
    return dataclasses.replace(MUSA, limits=Limits(**limits))


@pytest.mark.parametrize(("fused", "is_slow"), [(0.7, False), (1.04, False), (1.13, True)])
def test_an_epilogue_is_slow_only_by_a_margin(fused, is_slow):
    assert verdicts.has_slow_epilogues([(16, (fused, 1)), (128, (8 * fused, 8))]) == is_slow


def test_joining_gets_the_costs_of_a_call_and_a_copy_and_stops_where_it_loses():
    times = [(10, (100e-6, 60e-6, 90e-6)), (80, (1.0, 1.04, 2)), (640, (1.0, 1.1, 2))]
    costs = {"call_microseconds": 20, "copied_bytes_per_microsecond": 5e4}
    assert verdicts.joining(times[:2], 2, 1, 10**6) == costs
    assert verdicts.joining(times, 2, 1, 10**6) == costs | {"joined_terms": 80}
    assert verdicts.joining(times[2:], 2, 1, 10**6) == {"joined_terms": 0}


@pytest.mark.parametrize(
    ("padded", "expected"),
    [
        ((2, 1, 0.5, 0.3), 723),
        ((0.5, 1, 0.5, 0.3), 723),
        ((0.5,), 180),
        ((2, 1.5, 1), verdicts.NEVER_PADDED),
        ((2, 1.5), None),
    ],
)
def test_padding_starts_below_the_size_from_which_it_always_wins(padded, expected):
    times = [(2 ** (8 + n) - 1, (1, seconds)) for n, seconds in enumerate(padded)]
    assert verdicts.padding(times).get("padded_size") == expected


@pytest.mark.parametrize(
    ("kernel", "keys"), [((1.1, 0.5), 0), ((1.04, 0.96), None), ((1, 0.5, 0.9, 2, 0.5), 64)]
)
def test_the_kernel_takes_attention_as_far_as_it_wins(kernel, keys):
    times = [(16 << n, (seconds, 1)) for n, seconds in enumerate(kernel)]
    assert verdicts.attention(times).get("attention_keys") == keys


@pytest.mark.parametrize(
    ("kernel", "usual", "most"),
    [
        ((1, 1, 1), 4, 4),
        ((1, 1.1, 0.5), 4, 1),
        ((1.1,), 4, 0),
        ((1,), 4, 4),
        ((1, 1, 0.9), 4, 16),
        ((1, 0.5), 0, 0),
    ],
)
def test_the_limit_on_few_rows_moves_only_for_a_gain(kernel, usual, most):
    times = [(4**n, (seconds, 1)) for n, seconds in enumerate(kernel)]
    assert verdicts.few_rows(times, usual) == most


@pytest.mark.parametrize(("limit", "stored"), [("few_rows", "f16"), ("few_rows_narrow", "i8")])
def test_the_rivals_for_few_rows_take_different_routes(limit, stored, tmp_path, monkeypatch):
    for rows in (0, 4):
        monkeypatch.setenv("MUBLASLT_DUMP", str(tmp_path / str(rows)))
        limits = {"few_rows": 0, "few_rows_narrow": 0} | {limit: rows}
        forced = dataclasses.replace(MUSA, product_limits=limits)
        rival(programs.layers_of_few_rows(4, stored), forced)
        texts = [path.read_text() for path in (tmp_path / str(rows)).rglob("*.mlir")]
        assert texts and any("mublaslt.matmul" in text for text in texts) == (not rows)


def test_a_slow_device_is_given_no_larger_problem():
    assert [size for size, _ in rising((1, 9, 11, 99), lambda x: [x / 1000, 1])] == [1, 9, 11]


def test_rivals_that_disagree_are_not_timed(tmp_path):
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %y = arith.{} %x, %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }}"""
    race = Race([ml.compile(source.format(op)) for op in ("addf", "mulf")], 0, tmp_path / "turns")
    assert len(race.seconds([np.full(4, 2, np.float32)])) == 2
    with pytest.raises(DisagreementError):
        race.seconds([np.full(4, 3, np.float32)])


def products_after_joining(capabilities, is_frozen, profile):
    profile.write_text(profiles.to_json(capabilities))
    source = programs.layers_of_siblings()
    if is_frozen:
        source = re.sub(r"(%w\d: !weights)", r"\1 {mublaslt.frozen}", source)
    with ir.Context() as context:
        mublaslt_dialect.register(context)
        module = ir.Module.parse(source)
        JoinSiblings("musa", str(profile))(module.operation)
        return str(module).count("= mublaslt.matmul")


@pytest.mark.parametrize(
    ("limits", "is_frozen", "is_joined"),
    [
        ({"joined_terms": 128 * 3 * 2**20}, True, True),
        ({"joined_terms": 128 * 3 * 2**20 - 1}, True, False),
        ({"call_microseconds": 2.2}, False, True),
        ({"call_microseconds": 2.0}, False, False),
        ({"copied_bytes_per_microsecond": 1.3e6}, False, False),
    ],
)
def test_the_limits_decide_on_joining(limits, is_frozen, is_joined, tmp_path):
    count = products_after_joining(under(**limits), is_frozen, tmp_path / "profile.json")
    assert count == (3 if is_joined else 9)


@pytest.mark.parametrize(("size", "is_padded"), [(0, False), (1, True), (2**40, False)])
def test_the_runtime_pads_by_the_profile(size, is_padded, musa):
    function = rival(programs.SQUARE_PRODUCT, under(padded_size=size))
    call, a = ResidentCall(function, 0), np.arange(31 * 31).reshape(31, 31) % 5
    call.set_arguments([a.astype(np.float16)] * 2)
    call.run()
    assert np.array_equal(call.result(), a @ a.T)
    assert ("padded" in str(function._instances[0].matmuls())) == is_padded


def test_on_a_device_with_slow_epilogues_they_are_left_outside(monkeypatch):
    sdk_variants.library_folder()
    monkeypatch.setenv("MUSA_TEST_SDK", "slow-epilogues")
    steps = []
    found, failures = measure.measure_limits(MUSA, 0, 60, steps.append)
    assert not failures and len(steps) == len(measure.SUBJECTS)
    assert found.limits.slow_epilogues == {"f16", "bf16", "f32"}
    source = programs.layers_with_epilogues("f16", "gelu_erf")
    assert all({"bias", "gelu_erf"} <= record.absorbed for record in rival(source, MUSA).report)
    for record in rival(source, found).report:
        assert record.lowered and record.reason == "slow_epilogue"
        assert not {"bias", "gelu_erf"} & record.absorbed


def test_on_a_device_with_slow_kernels_epilogues_stay_in_the_call(monkeypatch):
    sdk_variants.library_folder()
    monkeypatch.setattr(measure, "SUBJECTS", ("epilogues",))
    assert measure.measure_limits(MUSA, 0, 60, print) == (MUSA, {})


def test_what_cannot_be_timed_keeps_its_usual_limits(monkeypatch):
    monkeypatch.setattr(measure, "SUBJECTS", ("padding",))
    found, failures = measure.measure_limits(MUSA, 999, 30, print)
    assert found == MUSA and failures["timing: padding"].startswith("refused: ")


def test_only_musa_is_timed_unasked_and_each_setting_has_its_own_profile(monkeypatch):
    paths = []
    for setting, timed in {"": {"musa"}, "0": set(), "1": {"musa", "cuda"}}.items():
        monkeypatch.setenv("MUBLASLT_MEASURE_LIMITS", setting)
        assert set(filter(measures_limits, TARGETS)) == timed
        paths.append(store.cached_path("musa", 0))
    assert paths[0] == paths[2] != paths[1]
    monkeypatch.setenv("MUBLASLT_MEASURE_LIMITS", "yes")
    with pytest.raises(ml.Error, match="is 'yes', but must be 0 or 1"):
        measures_limits("musa")


def test_a_released_profile_has_the_usual_limits():
    path = Path(__file__).parents[2] / "released" / "0.1.0" / "profile.json"
    target = json.loads(path.read_text())["target"]
    assert profiles.resolve(target, str(path)).limits == Limits()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_shown_only_on_a_terminal(is_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    with progress_line("musa") as progress:
        progress("timing padding")
    shown = "\r\x1b[KProbing musa: timing padding\r\x1b[K"
    assert screen.getvalue() == shown * is_terminal
