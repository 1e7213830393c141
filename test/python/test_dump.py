"""MUBLASLT_DUMP."""

import shutil

import numpy as np
import pytest
from small_programs import linear, linear_inputs

import mublaslt_mlir as ml
from corpus_cases import CASES
from mublaslt_mlir.compiler import compiler


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MUBLASLT_DUMP", str(tmp_path / "a" / "dump"))
    return tmp_path / "a" / "dump"


def stages(folder):
    return {path.name.partition(".")[2]: path.read_text() for path in folder.iterdir()}


def test_each_stage_is_written_also_for_a_program_from_the_cache(folder, monkeypatch):
    path = CASES["linear_silu"].path
    function = ml.compile(path, "musa", profile="")
    written = stages(folder)
    assert {path.name.partition("-")[0] for path in folder.iterdir()} == {"linear_silu"}
    assert "linalg.matmul" in written["linalg.mlir"]
    assert "mublaslt.matmul" in written["fused.mlir"]
    assert "mublaslt.launch" in written["kernels.mlir"]
    assert "__global__" in written["kernels.cu"]
    assert ml.Report.from_json(written["report.json"]) == function.report
    assert written["report.txt"] == f"{function.report}\n"

    shutil.rmtree(folder)
    monkeypatch.setattr(compiler, "_build", None)
    ml.compile(path, "musa", profile="")
    assert stages(folder) == written


def test_the_files_compile_and_those_of_other_programs_stay(folder):
    ml.compile(linear())
    x, w, b = linear_inputs()
    for stage in ("linalg", "fused"):
        [path] = folder.glob(f"linear-????????.{stage}.mlir")
        np.testing.assert_array_equal(ml.compile(path)(x, w, b), x @ w + b)
    assert len(list(folder.glob("*.report.txt"))) == 3


def test_a_failed_compile_leaves_the_module_as_it_stood(folder):
    with pytest.raises(ml.CompileError, match="relu"):
        ml.compile(linear(), require="relu")
    assert stages(folder).keys() == {"linalg.mlir", "failed.mlir"}
    assert "mublaslt.matmul" in stages(folder)["failed.mlir"]


def test_a_folder_that_cannot_be_made_is_one_warning(folder, capsys):
    folder.parent.write_text("")
    assert ml.compile(linear()).report[0].lowered
    [line] = capsys.readouterr().err.splitlines()
    assert "MUBLASLT_DUMP" in line and "Not a directory" in line
