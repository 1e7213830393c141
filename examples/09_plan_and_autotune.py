"""Plans a product once, times the library's algorithms, and runs the fastest on new data."""

import numpy as np

import mublaslt_mlir as ml

random = np.random.default_rng(0)
x, w = (random.standard_normal(shape, np.float32) for shape in [(128, 384), (384, 512)])

product = ml.Matmul(x, w)
for index, algorithm in enumerate(product.autotune()):
    print(f"{'*' if index == product.selected else ' '} {index}: {algorithm}")

for _ in range(3):
    batch = random.standard_normal(x.shape, np.float32)
    np.testing.assert_allclose(product.execute(a=batch), batch @ w, atol=1e-3)
