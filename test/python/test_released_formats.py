"""What a release stored opens whole, and runs. test/released/README.md lists the files."""

import dataclasses
import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest
from mlir import ir
from small_programs import linear_inputs
from test_ahead_of_time import all_results, build_program, needs_tools, only_result, run_program

import mublaslt_dialect
import mublaslt_mlir as ml
from mublaslt_mlir.compiler.codegen import emit_object
from mublaslt_mlir.execution import llvm
from mublaslt_passes.target import profiles

RELEASED = Path(__file__).parents[1] / "released"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the object file is for x86-64")


@pytest.fixture
def stored():
    """The first release's folder. Later ones hold only what they add."""
    return RELEASED / "0.1.0"


def parse(path):
    return ir.Module.parse(path.read_bytes(), mublaslt_dialect.new_context())


def model_case(rows=9):
    x, w, b = linear_inputs(rows)
    second = np.arange(1, 34, dtype=np.float32).reshape(11, 3)
    return (x, w.T.copy(), b), abs(x @ w + b) @ second / 2


def check_model(function):
    (x, w, b), expected = model_case()
    for rows in (9, 1):
        np.testing.assert_array_equal(function(x[:rows], w, b), expected[:rows])
    with pytest.raises(ml.ExecutionError, match="x has no rows"):
        function(x[:0], w, b)


def contains(whole, part):
    """Whether the JSON `whole` says all that `part` does."""
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("name", ["dialect.mlir", "dialect.mlirbc"])
def test_ir_keeps_every_op_and_attribute(stored, name):
    assert str(parse(stored / name)).split() == (stored / "dialect.mlir").read_text().split()


def test_converted_ir_runs(stored):
    check_model(ml.compile(stored / "converted.mlir"))


@pytest.mark.parametrize("name", ["host", "musa"])
def test_a_lowered_module_runs_on_this_runtime(stored, name, request):
    target = request.getfixturevalue("musa") if name == "musa" else name
    code = emit_object(parse(stored / f"lowered-{target}.mlirbc").operation, *llvm.host_cpu())
    fresh = ml.compile(stored / "converted.mlir", frozen=[1])._program
    check_model(ml.Function(dataclasses.replace(fresh, target=target, code=code)))


@needs_tools
@on_x86
def test_an_object_file_links_and_runs(stored, tmp_path, capsys):
    for name in ("model.o", "model.h"):
        shutil.copy(stored / name, tmp_path)
    program = build_program(tmp_path / "model.o", capsys)
    arguments, expected = model_case()
    np.testing.assert_array_equal(only_result(run_program(program, arguments)), expected)


def exported_case():
    """Two inputs in turn, the results for them, and the weights before the first."""
    x, w, b = linear_inputs(9)
    inputs = [x, x[:2]]
    totals = 1 + np.cumsum([(each @ w + b).sum(0) for each in inputs], axis=0)
    return inputs, 2 * totals, (w.T.copy(), b, np.ones(11, np.float32))


@needs_tools
@on_x86
def test_an_exported_model_links_and_loads_its_weights(tmp_path, capsys):
    shutil.copytree(RELEASED / "0.2.0" / "exported", tmp_path, dirs_exist_ok=True)
    inputs, expected, _ = exported_case()
    done = run_program(build_program(tmp_path / "model.o", capsys), inputs)
    np.testing.assert_array_equal(all_results(done), expected)


def test_the_linalg_of_an_exported_model_runs():
    function = ml.compile(RELEASED / "0.2.0" / "exported" / "model.mlir")
    inputs, expected, weights = exported_case()
    np.testing.assert_array_equal([function(x, *weights)[0] for x in inputs], expected)


def test_a_report_keeps_every_field(stored):
    text = (stored / "report.json").read_text()
    written = json.loads(text)["records"]
    for record in written:
        del record["remedy"]  # Its words are not read from the file.
    assert contains(json.loads(ml.Report.from_json(text).to_json())["records"], written)


def test_a_profile_keeps_every_entry_and_serves_a_compile(stored):
    path = stored / "profile.json"
    written = json.loads(path.read_text())
    read = json.loads(profiles.to_json(profiles.resolve("musa-sim", str(path))))
    assert contains(read, {key: written[key] for key in ("target", "signatures", "speeds")})
    check_model(ml.compile(stored / "converted.mlir", "musa-sim", profile=path))


def sealed(lines):
    body, checksum = "".join(f"{line}\n" for line in lines), 0xCBF29CE484222325
    for byte in body.encode():
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return f"{body}end {checksum:016x}\n"


def test_a_tuning_file_spares_the_trials(stored, tmp_path, monkeypatch):
    def tune_in(folder):
        monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path / folder))
        ml.clear_plan_cache()
        a, b, bias = (np.ones(shape, np.float32) for shape in ((96, 64), (64, 80), 80))
        product = ml.Matmul(a, b, bias=bias, epilogue="relu")
        return product.autotune(), product.selected

    text = (stored / "tuning.txt").read_text()
    version, _device, _library, entry, _end = lines = text.splitlines()
    assert sealed(lines[:-1]) == text

    # The device, the library and the number of its candidates have to be this machine's.
    count = len(tune_in("fresh")[0])
    if count < 2:
        pytest.skip("this build of the host library has nothing to tune")
    [fresh] = (tmp_path / "fresh").glob("tuning/*.txt")
    signature, choice, _count = entry.split()
    choice = min(int(choice), count - 1)
    kept = tmp_path / "kept" / "tuning" / fresh.name
    kept.parent.mkdir(parents=True)
    machine = fresh.read_text().splitlines()[1:3]
    kept.write_text(sealed([version, *machine, f"{signature} {choice} {count}"]))

    algorithms, selected = tune_in("kept")
    assert (selected, {algorithm.time_us for algorithm in algorithms}) == (choice, {None})
