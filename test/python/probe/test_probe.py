"""The probe finds a device's faults by itself, and survives them."""

import contextlib
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import mublaslt_mlir as ml
from conformance.cases import BATCH, F32
from conformance.ir_text import run, verify
from mublaslt_mlir.probe import checks, device_profile, store
from mublaslt_mlir.probe.explore import Findings, explore
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_mlir.probe.worker import Worker
from mublaslt_mlir.tools import doctor
from mublaslt_passes import profiles
from mublaslt_passes.targets import FEATURES, TARGETS, Signature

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


def test_the_musa_back_end_is_protected_on_a_faulty_sdk(musa, monkeypatch, tmp_path):
    if "MUBLASLT_BACKEND_DIR" not in os.environ:
        pytest.skip("needs the test SDK")
    monkeypatch.setenv("MUSA_TEST_SDK", "faulty")
    path = tmp_path / "profile.json"
    command = [sys.executable, "-m", doctor.__name__, "--target", musa, "--output", path]
    subprocess.run(command, check=True, env=os.environ | {"MUBLASLT_CACHE_DIR": str(tmp_path)})
    found = profiles.resolve(musa, str(path))
    assert found.has("bias", SINGLE) and not found.has("batched_epilogue")
    assert found.speeds["f32"] > 0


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
