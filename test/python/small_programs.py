"""Programs that the tests of the Python API share."""

import numpy as np


def copy_of(of_type):
    return f"func.func @copy(%x: {of_type}) -> {of_type} {{ return %x : {of_type} }}"


def linear(m=5, n=11, k=7, element="f32"):
    """x @ w + b. Only `m` may be "?"."""
    x, w, b, y = (f"tensor<{shape}x{element}>" for shape in (f"{m}x{k}", f"{k}x{n}", n, f"{m}x{n}"))
    return f"""func.func @linear(%x: {x}, %w: {w}, %b: {b}) -> {y} {{
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : {x}
  %e = tensor.empty({"%m" if m == "?" else ""}) : {y}
  %bias = linalg.broadcast ins(%b : {b}) outs(%e : {y}) dimensions = [0]
  %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%bias : {y}) -> {y}
  return %y : {y}
}}
"""


def linear_inputs(m=5, n=11, k=7, seed=0):
    """Small integers, so that every order of summation gives the same result."""
    random = np.random.default_rng(seed)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in ((m, k), (k, n), (n,))]
