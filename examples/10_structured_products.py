"""Solves a positive definite system from its Cholesky factor, and checks the solution."""

import numpy as np

import mublaslt_mlir as ml

random = np.random.default_rng(0)
data, b = random.standard_normal((200, 400)), random.standard_normal((200, 3))
a = data @ data.T
factor = np.linalg.cholesky(a)

x = ml.triangular_solve(factor, ml.triangular_solve(factor, b), transpose=True)
residual = ml.symmetric_multiply(np.tril(a), x, b, beta=-1)

np.testing.assert_allclose(x, np.linalg.solve(a, b), atol=1e-12)
assert np.abs(residual).max() < 1e-12
print(f"The largest residual is {np.abs(residual).max():.1e}.")
