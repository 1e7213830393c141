"""A fused product straight on arrays, with no MLIR to write."""

import numpy as np

import mublaslt_mlir as ml

random = np.random.default_rng(0)
x, w, bias = (random.standard_normal(shape, np.float32) for shape in [(64, 96), (80, 96), (80,)])

y = ml.matmul(x, w, bias=bias, transpose_b=True, epilogue="relu")

np.testing.assert_allclose(y, np.maximum(x @ w.T + bias, 0), atol=1e-4)
print(f"relu(x @ w.T + bias) has the shape {y.shape}.")
