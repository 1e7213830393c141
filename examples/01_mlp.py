"""Compiles an MLP that was exported from PyTorch, and shows what was fused and how fast it runs."""

import math
import os
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import mublaslt_mlir as ml

source = Path(os.path.relpath(Path(__file__).with_name("mlp.mlir")))
mlp = ml.compile(source, target="host")
print(mlp.report, end="\n\n")

random = np.random.default_rng(0)
x = random.standard_normal((128, 384), np.float32)
w1, b1, w2, b2 = (
    0.05 * random.standard_normal(shape, np.float32)
    for shape in [(1536, 384), (1536,), (384, 1536), (384,)]
)
y = mlp(x, w1, b1, w2, b2)
work = mlp.counters()
print(
    f"A call makes {work['gemm_calls']} library calls and runs {work['kernel_launches']} kernels."
)

seconds = min(timeit.repeat(lambda: mlp(x, w1, b1, w2, b2), number=20, repeat=10)) / 20
flops = sum(record.flops or 0 for record in mlp.report)
print(f"It takes {seconds * 1e6:.0f} us, which is {flops / seconds / 1e9:.0f} GFLOP/s.")

hidden: Any = x.astype(np.float64) @ w1.T + b1
expected = x + (0.5 * hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2)))) @ w2.T + b2
np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 * abs(expected).max())
print(f"The largest difference from NumPy in f64 is {abs(y - expected).max():.1e}.")
