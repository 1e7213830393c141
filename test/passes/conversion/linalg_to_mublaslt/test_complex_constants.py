"""MLIR's bindings raise on reading a dense complex attribute."""

import numpy as np

import mublaslt_mlir as ml

T = "tensor<2x2xcomplex<f32>>"


def test_dense_complex_constants_in_a_product_and_in_a_kernel():
    compiled = ml.compile(f"""func.func @main(%x: {T}) -> {T} {{
          %w = arith.constant dense<[[(1.0, 2.0), (0.0, 1.0)], [(3.0, 0.0), (-1.0, 1.0)]]> : {T}
          %s = arith.constant dense<(2.0, -1.0)> : {T}
          %m = linalg.matmul ins(%x, %w : {T}, {T}) outs(%s : {T}) -> {T}
          %p = linalg.mul ins(%m, %m : {T}, {T}) outs(%x : {T}) -> {T}
          %r = linalg.mul ins(%p, %s : {T}, {T}) outs(%x : {T}) -> {T}
          return %r : {T}
        }}""")
    x = np.array([[1j, 2], [3 - 1j, 4]], np.complex64)
    expected = (x @ np.array([[1 + 2j, 1j], [3, -1 + 1j]]) + (2 - 1j)) ** 2 * (2 - 1j)
    np.testing.assert_allclose(compiled(x), expected, rtol=1e-6)
    assert compiled.report[0].lowered
