"""Times x @ w.T in bf16 and int8 on the host, against eager PyTorch. Shapes are MxNxK."""

from __future__ import annotations

import argparse
import functools
import os
import tempfile
from typing import Any

import timing
import torch
from timing import OURS, Contender, Shape

import mublaslt_mlir as ml

SHAPES = "16x3072x768,128x3072x768,1024x3072x768,1000x1003x517"


def random_operand(element: str, *shape: int) -> Any:
    if element == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8)
    return torch.randn(shape).bfloat16()


def measure(element: str, shape: Shape, rounds: int) -> dict[str, float]:
    m, n, k = shape
    x, w = random_operand(element, m, k), random_operand(element, n, k)
    first, tuned = ml.Matmul(x, w, transpose_b=True), ml.Matmul(x, w, transpose_b=True)
    preferred = first.selected
    tuned.autotune()
    first.select(preferred or 0)  # The two share a plan, whose choice tuning has changed.
    eager = functools.partial(torch._int_mm if element == "int8" else torch.mm, x, w.T)
    calls = {OURS: first.execute, f"{OURS}_tuned": tuned.execute, "eager": eager}
    expected = x.double() @ w.double().T
    for name, call in calls.items():
        timing.check(name, call(), expected, 0 if element == "int8" else 2**-8)
    return timing.compare({name: Contender(call) for name, call in calls.items()}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=timing.parse_shapes, default=SHAPES, metavar="MxNxK,...")
    parser.add_argument("--rounds", type=int, default=11)
    flags = parser.parse_args()
    torch.manual_seed(0)
    print("Median microseconds per call")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["MUBLASLT_CACHE_DIR"] = empty  # No stored choice may stand in for tuning.
        for element in ("bf16", "int8"):
            for shape in flags.shapes:
                times = measure(element, shape, flags.rounds)
                timing.print_row(f"{element} {timing.shape_name(shape)}", times)


if __name__ == "__main__":
    main()
