"""mublaslt-run."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from small_programs import linear

from corpus_cases import CASES, FOLDER
from mublaslt_mlir.tools import run


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(run, "_TIMING_SECONDS", 0)
    monkeypatch.chdir(tmp_path)


def main(*arguments):
    return run.main(list(map(str, arguments)))


@pytest.mark.parametrize("name", ["linear_gelu_erf", "linear_relu_bf16", "fp8_dequant_mm"])
def test_inputs_give_the_frameworks_results(target, capsys, name):
    case = CASES[name]
    inputs = case.path.with_suffix(".npz")
    assert main(case.path, "--inputs", inputs, "--output", "out", "--target", target) == 0
    with np.load("out") as stored, np.load(inputs) as reference:
        assert stored.files == ["out0"]
        assert stored["out0"].dtype == reference["out0"].dtype
        case.check(stored["out0"].view(case.expected()[0].dtype))
    shown = capsys.readouterr().out
    assert str(case.path) in shown
    assert "ran in" in shown


def test_random_inputs_follow_the_seed():
    def result(seed):
        flags = "--seed", seed, "--dynamic-size", 3, "--output", "out.npz"
        assert main(CASES["matmul_dynamic"].path, *flags) == 0
        with np.load("out.npz") as stored:
            return stored["out0"]

    assert 3 in result(1).shape
    assert np.array_equal(result(1), result(1))
    assert not np.array_equal(result(1), result(2))


def test_random_sizes_are_found_that_fit(tmp_path, capsys):
    (tmp_path / "f.mlir").write_text(linear("?").replace("?x7x", "?x?x"))
    assert main("f.mlir") == 0
    assert "out0: float32 [7, 11]" in capsys.readouterr().out


def test_the_profile_shows_each_step_and_writes_a_trace(capsys, tmp_path):
    assert main("--profile", CASES["linear_silu"].path) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    units = {row[0]: row[4] for row in rows if row and row[0] in ("gemm", "kernel")}
    assert units == {"gemm": "GFLOP/s", "kernel": "GB/s"}
    events = json.loads((tmp_path / "mublaslt-trace.json").read_text())["traceEvents"]
    assert [event["cat"] for event in events[:2]] == ["gemm", "kernel"]
    assert events[0]["args"]["flops"] == 2 * 5 * 11 * 7
    assert all(event["ph"] == "X" and event["dur"] > 0 for event in events)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mlir"], "cannot read absent.mlir"),
        ([FOLDER / "broken" / "sdpa_causal_nodecomp.mlir"], "tm_tensor"),
        ([FOLDER / "broken" / "linear_dynamic_gelu.mlir", "--dynamic-size", 4], "gelu.mlir:"),
        ([FOLDER / "linear.mlir", "--target", "tpu"], "tpu"),
        ([FOLDER / "linear.mlir", "--require", "relu"], "relu"),
        ([FOLDER / "linear.mlir", "--inputs", FOLDER / "linear.mlir"], "not an .npz"),
        ([FOLDER / "linear.mlir", "--inputs", FOLDER / "linear_nobias.npz"], "needs arg0 to arg2"),
        ([FOLDER / "linear.mlir", "--inputs", FOLDER / "linear_relu_f64.npz"], "argument 0"),
        ([FOLDER / "matmul_dynamic.mlir", "--dynamic-size", 10**30], "too large"),
        ([FOLDER / "linear.mlir", "--output", "absent/out.npz"], "cannot write absent/out.npz"),
    ],
)
def test_a_failure_is_one_line_and_keeps_the_old_output(capsys, tmp_path, arguments, message):
    (tmp_path / "out.npz").write_text("old")
    assert main("--output", "out.npz", *arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("mublaslt-run: error: ")
    assert message in line
    assert (tmp_path / "out.npz").read_text() == "old"


@pytest.mark.parametrize("damage", ["header", "cut off", "password", "compression"])
def test_a_damaged_npz_is_one_line(capsys, tmp_path, damage):
    array, archive = io.BytesIO(), io.BytesIO()
    np.save(array, np.ones((5, 7), np.float32))
    saved = array.getvalue()
    damaged = {"header": saved.replace(b"7)", b"7 "), "cut off": saved[:-9]}.get(damage, saved)
    with zipfile.ZipFile(archive, "w") as members:
        for index in range(3):
            members.writestr(f"arg{index}.npy", damaged)
    data = bytearray(archive.getvalue())
    directory_entry = data.index(b"PK\1\2")
    data[directory_entry + 8] |= damage == "password"
    data[directory_entry + 10] = 9 * (damage == "compression")  # Deflate64, as Windows may write.
    (tmp_path / "in.npz").write_bytes(data)
    assert main(FOLDER / "linear.mlir", "--inputs", "in.npz") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("mublaslt-run: error: cannot read in.npz: ")


def test_it_reads_standard_input():
    command = [sys.executable, "-m", "mublaslt_mlir.tools.run", "-"]
    assert "out0: float32 [5, 11]" in subprocess.check_output(command, input=linear(), text=True)
