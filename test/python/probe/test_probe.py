"""The probe finds a device's faults by itself, and survives them."""

import contextlib
import dataclasses
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import mublaslt_mlir as ml
from conformance.cases import BATCH, F32
from conformance.ir_text import run, verify
from mublaslt_mlir.probe import checks, device_profile, long_problems, store
from mublaslt_mlir.probe.explore import Findings, explore
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_mlir.probe.problem import Problem
from mublaslt_mlir.probe.worker import Worker
from mublaslt_mlir.tools import doctor
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import FEATURES, TARGETS, Signature

SINGLE = Signature("f32", "f32", "f32")
# It crashes when m is 1 and hangs when m is 2.
FAULTY_CHILD = """
import json, os, sys, time
print("ready", flush=True)
for line in sys.stdin:
    m = json.loads(line)["problem"]["m"]
    m == 1 and os.kill(os.getpid(), 9)
    m == 2 and time.sleep(600)
    print(json.dumps({"failure": "", "usable": True}), flush=True)
"""


@pytest.fixture
def probes(monkeypatch, tmp_path):
    """Lists the probes that run, with an empty cache. Each finds the built-in entry."""
    targets = []

    def probe(target, _device):
        targets.append(target)
        return Findings(TARGETS[target], {})

    monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("mublaslt_mlir.probe.explore.probe", probe)
    return targets


def in_a_new_process():
    store._find_or_make.cache_clear()
    return device_profile("musa-sim")


def test_every_feature_has_a_check():
    assert set(checks.CHECKS) == set(FEATURES)


def test_it_finds_the_faults_of_the_simulated_device():
    found = profiles.resolve("musa-sim", device_profile("musa-sim"))
    assert {"bias", "gelu_erf", "batch"} <= found.signatures[SINGLE].features
    assert not found.has("batched_epilogue")
    assert not found.has("gelu_tanh")
    assert found.has("bias", Signature("f16", "f16", "f32"))
    assert Signature("f16", "f16", "f16") not in found.signatures
    assert Signature("i8", "i8", "i32") not in found.signatures


@pytest.mark.parametrize(
    "target", ["host", "musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_the_built_in_table_promises_nothing_that_fails(target, tmp_path, capsys):
    path = tmp_path / "profile.json"
    assert doctor.main(["--target", target, "--output", str(path), "--verbose"]) == 0
    report = capsys.readouterr().out
    assert "musa " in report and f"Passed: {target}" in report
    assert ("batched_epilogue: WRONG" in report) == (target == "musa-sim")
    assert "one portable kernel: right" in report
    assert TARGETS[target].attention <= profiles.resolve(target, str(path)).attention
    found = profiles.resolve(target, str(path)).signatures
    for signature, promised in TARGETS[target].signatures.items():
        assert not promised.features - found[signature].features, signature
        assert promised.rounds_early >= found[signature].rounds_early, signature
        assert promised.multiple % found[signature].multiple == 0
        assert promised.k_innermost >= found[signature].k_innermost


@pytest.mark.parametrize(
    "problem",
    [BATCH.but(bias="f32"), F32.but(activation="gelu_tanh")],
    ids=["batched bias", "GELU form"],
)
def test_without_the_protection_the_answer_is_wrong(problem, tmp_path):
    trusting = tmp_path / "trusting.json"
    trusting.write_text(profiles.to_json(dataclasses.replace(TARGETS["host"], target="musa-sim")))
    results, _ = run(problem, target="musa-sim", profile=trusting)
    assert "values are wrong" in mismatch(problem, problem.inputs(), results)
    verify(problem, target="musa-sim")


def test_a_crash_or_a_hang_fails_only_its_own_check():
    with contextlib.closing(Worker([sys.executable, "-c", FAULTY_CHILD], time_limit=2)) as worker:
        outcomes = [worker(F32.but(m=m)) for m in (3, 1, 4, 2, 5)]
    assert outcomes == ["", "crashed: Killed", "", "hung: no answer in 2 s", ""]


def test_a_child_that_cannot_start_is_an_error_that_says_why():
    with pytest.raises(ml.TargetError, match="did not start: no driver"):
        Worker([sys.executable, "-c", "raise SystemExit('no driver')"])(F32)


def test_limits_on_sizes_and_layouts_are_found():
    def trial(problem):
        fits = problem.k % 4 == 0 and problem.transpose_b and not problem.transpose_a
        aux_fits = problem.aux in ("", "i8") or problem.n % 8 == 0
        return "" if problem.a == "f32" and fits and aux_fits else "refused"

    (support,) = explore("musa", trial).capabilities.signatures.values()
    assert (support.multiple, support.k_innermost) == (4, True)
    assert "aux" in support.features and "bias_grad_ab" not in support.features


def multiply_with(fault, problem):
    """A plain product, from a library that first passes A through `fault`."""
    inputs, results = problem.inputs(), problem.outputs()
    a, b = (inputs[name].astype(complex if "complex" in problem.a else float) for name in "ab")
    a = a.T if problem.transpose_a else a
    fault(a)
    results["d"][...] = a @ (b.T if problem.transpose_b else b)
    return mismatch(problem, inputs, results)


@pytest.mark.parametrize("signature", TARGETS["host"].signatures, ids=" ".join)
def test_one_lost_term_shows_in_each_long_problem(signature):
    def lose_a_term(a):
        a[-1, a.shape[1] // 2] = 0

    def lose_a_part(a):
        a[:, 2**14 : 2**15] = 0

    base = Problem(*signature, transpose_b=True)
    for problem in (*long_problems.plain(base), *long_problems.other_layouts(base)):
        assert max(problem.m, problem.k) > 2**15
        assert multiply_with(np.asarray, problem) == ""
        assert "values are wrong" in multiply_with(lose_a_term, problem)
        assert bool(multiply_with(lose_a_part, problem)) == (problem.k > 2**15)


@pytest.mark.parametrize(
    ("is_faulty", "lost"),
    [
        (lambda x: x.k > 2**16 and x.activation == "relu", {"relu"}),
        (lambda x: x.k > 2**16 and x.c, {"c"}),
        (lambda x: x.m > 2**16 and x.bias_grad, {"bias_grad"}),
        (
            lambda x: x.batch > (2**16,) and (x.bias or x.activation),
            {"batched_epilogue"},
        ),
        (lambda x: x.batch > (2**16,), {"batch", "batched_epilogue", "batch_vectors"}),
    ],
    ids=["ReLU of each part", "C in each part", "tall gradient", "batched epilogue", "batch"],
)
def test_a_feature_that_fails_only_on_a_long_problem_is_dropped(is_faulty, lost):
    def features(is_faulty):
        found = explore("musa", lambda x: "WRONG" if x.a != "f32" or is_faulty(x) else "")
        return found.capabilities.signatures[SINGLE].features

    assert features(lambda _: False) - features(is_faulty) == lost


@pytest.mark.parametrize(
    "is_faulty",
    [lambda x: x.k > 2**16, lambda x: x.m > 2**16, lambda x: x.k > 2**14 and not x.transpose_b],
    ids=["long K", "tall", "long K in one layout"],
)
def test_types_that_fail_only_on_a_long_problem_do_not_reach_the_library(is_faulty, tmp_path):
    def trial(problem):
        return "" if problem.a == "f64" or (problem.a == "f32" and not is_faulty(problem)) else "no"

    findings = explore("musa-sim", trial)
    assert list(findings.capabilities.signatures) == [("f64", "f64", "f64")]
    assert "integers=True" in findings.failures["f32 x f32 -> f32"]
    path = tmp_path / "profile.json"
    path.write_text(profiles.to_json(findings.capabilities))
    product = Path(__file__).parents[3] / "examples" / "mlp.mlir"
    report = ml.compile(product, target="musa-sim", profile=path).report
    assert ["operands widened to f64" in record.summary() for record in report] == [True, True]


def test_the_profile_is_cached_by_device_and_library_version(probes, monkeypatch):
    first = in_a_new_process()
    assert in_a_new_process() == first and len(probes) == 1
    info = store.target_info("musa-sim", 0)
    monkeypatch.setattr(store, "target_info", lambda *_: info | {"library_version": "next"})
    assert in_a_new_process() != first and len(probes) == 2


def test_a_damaged_or_removed_profile_is_made_again(probes):
    path = Path(in_a_new_process())
    path.write_text("{")
    with pytest.warns(UserWarning, match="Probing the device again"):
        in_a_new_process()
    path.unlink()
    assert profiles.resolve("musa-sim", device_profile("musa-sim")) == TARGETS["musa-sim"]
    assert len(probes) == 3


def test_an_unwritable_cache_is_only_a_warning(probes, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="cannot cache"):
        assert os.path.exists(in_a_new_process())


def test_without_a_device_the_built_in_entry_applies(probes, capsys):
    assert device_profile("musa", device=999) == device_profile("host") == ""
    assert not probes
    assert doctor.main(["--target", "musa", "--device", "999"]) == 1
    assert "error: cannot probe musa" in capsys.readouterr().err
