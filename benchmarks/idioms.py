"""Times each program of examples/idioms beside Inductor's code for the same function."""

from __future__ import annotations

import argparse
import functools
import sys
from pathlib import Path

import timing
import torch
from timing import OURS

import mublaslt_mlir as ml

sys.path.append(str(Path(__file__).parents[1] / "examples" / "idioms"))
from idiom import IDIOMS, Idiom


def measure(idiom: Idiom, flags: argparse.Namespace) -> dict[str, float]:
    [shape] = flags.shape
    ours = ml.compile(idiom.resized(shape), flags.target, require=idiom.require)
    device = "cuda" if flags.target == "cuda" else "cpu"
    arguments = [torch.from_numpy(array).to(device) for array in idiom.arguments(ours)]
    exact = [x.double() if x.is_floating_point() else x for x in arguments]
    expected = idiom.reference(torch, *exact)
    functions = {
        OURS: ours,
        "inductor": torch.compile(lambda *inputs: idiom.reference(torch, *inputs), dynamic=False),
    }
    calls = {name: functools.partial(function, *arguments) for name, function in functions.items()}
    for name, call in calls.items():
        timing.check(f"{name} on {idiom.name}", call(), expected, max(idiom.tolerance, 1e-4))
    contender = timing.on_gpu if device == "cuda" else timing.Contender
    times = timing.compare({name: contender(call) for name, call in calls.items()}, flags.rounds)
    torch.compiler.reset()
    timing.print_row(f"{idiom.name:<40}", times)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["host", "cuda"], default="cuda")
    parser.add_argument("--shape", type=timing.parse_shapes, default="2048x2048x512", help="MxNxK")
    parser.add_argument("--only", type=int, nargs="+", default=range(1, 20), metavar="NUMBER")
    parser.add_argument("--rounds", type=int, default=7)
    flags = parser.parse_args()
    print("Median microseconds per call")
    rows = [measure(idiom, flags) for idiom in IDIOMS if idiom.number in flags.only]
    print(f"{timing.speedup(rows, ['inductor']):.2f}x the speed of Inductor (geometric mean)")


if __name__ == "__main__":
    main()
