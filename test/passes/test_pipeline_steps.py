"""The pipeline is its list of passes, and MLIR's flags show each of them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from mlir import ir

from corpus_cases import CASES
from differential.choices import Choices
from differential.programs import generate
from mublaslt_dialect import new_context
from mublaslt_passes.ir.discardable import DECLARED
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.registry import PASSES

ROOT = Path(__file__).parents[2]
LISTED = re.findall(r"(?m)^\d+\. \[`--([\w-]+)`", (ROOT / "docs" / "passes.md").read_text())


def opt(*arguments):
    command = [sys.executable, "-m", "mublaslt_mlir.tools.opt", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def flag(name, settings):
    known = PASSES[name]().options()
    return f"--{name}=" + " ".join(f"{key}={settings[key]}" for key in settings if key in known)


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("train_mlp_relu", {}),
        ("linear_dynamic_gelu_nodecomp", {"target": "musa", "numerics": "strict"}),
        ("linear_autocast", {"target": "cuda", "frozen": "0", "entry": "main"}),
    ],
)
def test_the_listed_passes_one_by_one_give_the_pipelines_result(case, settings):
    whole = opt(CASES[case].path, flag(Pipeline.name, settings))
    one_by_one = opt(CASES[case].path, *(flag(name, settings) for name in LISTED))
    assert "@mublasltrt_matmul(" in whole.stdout
    assert one_by_one.stdout == whole.stdout


def test_the_dump_flag_shows_each_step_and_changes_nothing():
    arguments = CASES["linear_silu"].path, "--mublaslt-pipeline=target=cuda remarks"
    plain, watched = opt(*arguments), opt(*arguments, "--mlir-print-ir-after-all")
    assert re.findall(r"IR Dump After ([\w-]+)", watched.stderr) == [*LISTED, Pipeline.name]
    assert watched.stdout == plain.stdout
    assert plain.stderr.count("remark:") == watched.stderr.count("remark:") == 1

    ours = r"[{ ](mublaslt\.\w+)(?: = |[,}])"
    declared = {each.name for each in DECLARED}
    assert {"mublaslt.entry", "mublaslt.report"} < set(re.findall(ours, watched.stderr)) <= declared
    assert set(re.findall(ours, plain.stdout)) == {"mublaslt.target", "mublaslt.capabilities"}


def test_the_timing_flag_shows_each_step():
    timed = opt(CASES["linear"].path, "--mublaslt-pipeline", "--mlir-timing").stderr
    assert re.findall(r"%\) +((?:mublaslt|convert)-[\w-]+)", timed) == [Pipeline.name, *LISTED]


@pytest.mark.parametrize("target", ["host", "cuda"])
def test_every_step_leaves_valid_ir(target):
    for seed in range(20):
        program = generate(Choices.from_seed(seed))
        module = ir.Module.parse(program.source, new_context())
        for step in Pipeline(target, program.numerics).steps():
            step(module.operation)
            assert module.operation.verify()
