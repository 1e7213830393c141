"""`mublaslt-doctor --full`, on the test SDK's variants and by itself."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest

import sdk_variants
from mublaslt_mlir.probe.explore import Findings
from mublaslt_mlir.tools import doctor
from mublaslt_mlir.tools.checkup import sample_runs
from mublaslt_mlir.tools.checkup.report_file import without_folders
from mublaslt_mlir.tools.checkup.samples import SAMPLES
from mublaslt_passes.target.targets import TARGETS

OLDEST, NEWEST = ("4.3", "mp_21"), ("5.2", "mp_31")
EVERY_VARIANT = [(x, y) for x in ("4.3", "5.1", "5.2") for y in ("mp_21", "mp_22", "mp_31")]
VARIANTS = EVERY_VARIANT if os.getenv("MUBLASLT_TEST_EVERY_SDK") else [OLDEST, NEWEST]


@pytest.mark.parametrize(("release", "device"), VARIANTS)
def test_the_doctor_passes_on_a_variant(release, device, tmp_path):
    environment = sdk_variants.environment(release, device)
    environment["MUBLASLT_CACHE_DIR"] = str(tmp_path / "cache")
    command = [sys.executable, "-m", doctor.__name__, "--target", "musa", "--full"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    text = (tmp_path / "mublaslt-report.json").read_text()
    assert str(tmp_path) not in text and os.environ["MUBLASLT_BACKEND_DIR"] not in text
    report = json.loads(text)
    back_end, seen = report["back_ends"]["musa"], report["targets"]["musa"]
    assert back_end["architecture"] == ".".join(device[-2:])
    assert "MUBLASLT_EPILOGUE_BGRADB" in back_end["undeclared_names"]
    assert ("musaStreamGetId" in back_end["unexported_names"]) == (release == "4.3")
    assert report["versions"]["numpy"]
    failures = seen["profile"]["notes"]["failures"]
    assert failures["f32 x f32 -> f32: batched_epilogue"].startswith("WRONG")
    assert seen["profile"]["attention"] == ["kernel", "blocks"]
    assert seen["profile"]["speeds"]["f32"] > 0
    # A capture ends the process on 4.3.
    assert failures.get("graphs", "").startswith("crashed") == (release == "4.3")
    assert seen["profile"]["graphs"] == (release != "4.3")
    assert list(seen["samples"]) == list(SAMPLES)
    for sample in seen["samples"].values():
        assert sample["error"] < 4e-3 and sample["microseconds"] and sample["library_microseconds"]
    replays = sum(sample["counters"]["graph_replays"] for sample in seen["samples"].values())
    assert bool(replays) == (release != "4.3")


@pytest.mark.parametrize("factor", [1, 1.01])
def test_a_sample_that_is_slightly_wrong_is_reported(factor, monkeypatch):
    model, result = SAMPLES["int8 weights"](False)
    changed = result._replace(expected=result.expected * factor)
    monkeypatch.setitem(SAMPLES, "changed", lambda _: (model, changed))
    summary = sample_runs._run("changed", "small", "host", 0, None).summary()
    assert summary.startswith("right, in " if factor == 1 else "WRONG: the relative error is")


def test_the_report_is_written_when_the_probe_fails(tmp_path, monkeypatch):
    nothing = dataclasses.replace(TARGETS["musa-sim"], signatures={})
    failures = {"f32 x f32 -> f32": "refused: /home/someone/sdk/libmublasLt.so is broken"}
    monkeypatch.setattr(doctor, "probe", lambda *_: Findings(nothing, failures))
    monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path))
    path = tmp_path / "report.json"
    assert doctor.main(["--target", "musa-sim", "--full", str(path)]) == 1
    seen = json.loads(path.read_text())["targets"]["musa-sim"]
    assert seen["error"].startswith("no product is right")
    assert "refused: <folder>/libmublasLt.so is broken" in str(seen["profile"])


def test_a_report_that_cannot_be_written_is_refused_before_the_probe(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "probe", None)
    assert doctor.main(["--full", str(tmp_path / "missing" / "report.json")]) == 1
    assert "cannot write" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cannot open '/srv/ann/lib/a.so'", "cannot open '<folder>/a.so'"),
        ("/home/Ann Lee/sdk/bin/mcc failed", "<folder>/mcc failed"),
        ("in /home/Ann Lee", "in <folder>"),
        ("5 FLOP/s, and/or 1/2", "5 FLOP/s, and/or 1/2"),
    ],
)
def test_a_report_names_no_folder(text, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ann Lee")
    assert without_folders({"failures": [text]}) == {"failures": [expected]}
