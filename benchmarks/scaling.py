"""How the whole compile grows with the program, and memory with the number of shapes called."""

from __future__ import annotations

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import timing
from compile_time import held_bytes, measured_compile
from convert_time import SOURCE, repeated

import mublaslt_mlir as ml

SHAPES, CALLS = 1000, 1_000_000
MIB = 1 << 20


def compile_cost(copies: int) -> tuple[float, float]:
    """Seconds, and the MiB by which the peak of the process and its worker exceeds the start."""
    os.environ["MUBLASLT_CACHE_MB"] = "0"
    text = str(repeated(copies))
    ml.compile(SOURCE.with_name("linear_silu.mlir"))
    before = held_bytes()
    _, seconds, peak = measured_compile(text)
    return seconds, (peak - before) / MIB


def memory_over_many_shapes() -> None:
    function = ml.compile(SOURCE.with_name("matmul_dynamic.mlir"))
    rng = np.random.default_rng(0)
    sizes = [(1 + i % 10, 1 + i // 10 % 10, 1 + i // 100) for i in range(SHAPES)]
    problems = [
        [rng.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (n,))]
        for m, n, k in sizes
    ]
    for a, b, bias in problems:
        np.testing.assert_allclose(function(a, b, bias), np.maximum(a @ b + bias, 0), atol=1e-5)
    before = timing.resident_bytes()
    for call in range(CALLS):
        function(*problems[call % SHAPES])
    grown = (timing.resident_bytes() - before) / MIB
    print(f"{CALLS} calls over {SHAPES} shapes: memory grew by {grown:.1f} MiB")
    print(ml.plan_cache_info())


def main() -> None:
    costs = []
    for copies in (1, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            costs.append(fresh.submit(compile_cost, copies).result())
        print(f"MiniLM-L6 times {copies}: {costs[-1][0]:.2f} s, {costs[-1][1]:.0f} MiB", flush=True)
    seconds, memory = (large / small for small, large in zip(*costs, strict=True))
    print(f"ten times the layers: {seconds:.1f} times as long, {memory:.1f} times the memory")
    memory_over_many_shapes()


if __name__ == "__main__":
    main()
