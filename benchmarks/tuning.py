"""Compares each tuned GEMM with the library's first candidate, on Linear + GELU.

A second process then shows that the stored choices are reused without timing anything.
"""

from __future__ import annotations

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import timing
from linear_gelu import linear_gelu, random_inputs
from timing import Shape

import mublaslt_mlir as ml


def compiled(shape: Shape, target: str, tune: bool) -> ml.Function:
    form, element = ("tanh", "bf16") if target == "cuda" else ("erf", "f32")
    return ml.compile(timing.linear_gelu_source(form, element, shape), target, tune=tune)


def measure(shape: Shape, target: str, rounds: int) -> dict[str, Any]:
    x, w, b = inputs = random_inputs(shape, target)
    name = timing.shape_name(shape)
    expected = linear_gelu(x.double(), w.double(), b.double(), "tanh" if x.is_cuda else "erf")
    functions = {"first": compiled(shape, target, False), "tuned": compiled(shape, target, True)}
    contenders = {}
    for who, function in functions.items():
        call = functools.partial(function, *inputs)
        call()
        if who == "first":
            # Left alone it would take up the stored choice too.
            function._instances[0].select_algorithm(0, 0)
        timing.check(f"{who} on {name}", call(), expected, 2e-2 if x.is_cuda else 1e-5)
        contenders[who] = timing.replayed(call) if x.is_cuda else timing.Contender(call)
    times = timing.compare(contenders, rounds)
    trials = functions["tuned"].counters()["tuning_trials"]
    chosen = functions["tuned"]._instances[0].matmuls()[0]["selected"]
    gain = times["first"] / times["tuned"] - 1
    print(
        f"{name:<18}first {times['first']:.1f} us  tuned {times['tuned']:.1f} us  "
        f"gain {gain:+.1%}  with algorithm {chosen}, after {trials} trials",
        flush=True,
    )
    return {"name": name, "device_us": times, "algorithm": chosen, "trials": trials}


def count_trials(shapes: list[Shape], target: str) -> int:
    total = 0
    for shape in shapes:
        function = compiled(shape, target, tune=True)
        function(*random_inputs(shape, target))
        total += function.counters()["tuning_trials"]
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["host", "cuda"], default="cuda")
    parser.add_argument("--shapes", type=timing.parse_shapes, default=timing.GPU_SHAPES)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--second-process", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.second_process:
        print(count_trials(flags.shapes, flags.target))
        return

    with tempfile.TemporaryDirectory() as empty:
        os.environ["MUBLASLT_CACHE_DIR"] = empty
        rows = [measure(shape, flags.target, flags.rounds) for shape in flags.shapes]
        trials = int(subprocess.check_output([sys.executable, *sys.argv, "--second-process"]))
    print(f"A second process ran {trials} trials")
    timing.save(flags.json, "Tuning", flags.target, rows=rows, second_process_trials=trials)


if __name__ == "__main__":
    main()
