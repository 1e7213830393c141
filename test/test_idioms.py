"""Each idiom gives its reference's result, and absorbs and launches what its comment says."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.tools import run

FOLDER = Path(__file__).parents[1] / "examples" / "idioms"
sys.path.append(str(FOLDER))
from idiom import IDIOMS  # noqa: E402

each_idiom = pytest.mark.parametrize("idiom", IDIOMS, ids=lambda idiom: idiom.name)


def test_there_are_nineteen():
    assert [idiom.number for idiom in IDIOMS] == list(range(1, 20))


@each_idiom
@pytest.mark.parametrize("where", ["host", "musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_result_and_the_work(idiom, where):
    idiom.check(where)


@each_idiom
def test_the_command_in_the_comment_runs(idiom, monkeypatch):
    monkeypatch.chdir(FOLDER)
    monkeypatch.setattr(run, "_TIMING_SECONDS", 0)
    [command] = re.findall(r"// Run: mublaslt-run (.*)", idiom.source)
    assert command.startswith(f"{idiom.name}.mlir ")
    assert run.main(shlex.split(command)) == 0


@each_idiom
def test_the_fusions_hold_on_cuda_at_the_benchmarks_sizes(idiom):
    source = idiom.resized((2048, 2048, 512))
    assert (source != idiom.source) == ("// Sizes:" in source)
    report = ml.compile(source, "cuda", profile="", require=idiom.require).report
    assert len(report) >= idiom.gemms
