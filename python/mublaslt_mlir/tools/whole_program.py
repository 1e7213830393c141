"""Compiles and runs one small program, which tries the target's kernel compiler too."""

from __future__ import annotations

import sys

import numpy as np

import mublaslt_mlir as ml
from mublaslt_mlir.probe.stopping import stop_when_asked
from mublaslt_mlir.probe.worker import run_program

_SOURCE = """
func.func @main(%a: tensor<19x37xf32>, %b: tensor<37x300xf32>) -> tensor<19x300xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<19x300xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<19x300xf32>) -> tensor<19x300xf32>
  %scores = linalg.matmul ins(%a, %b : tensor<19x37xf32>, tensor<37x300xf32>)
      outs(%zeros : tensor<19x300xf32>) -> tensor<19x300xf32>
  %shares = linalg.softmax dimension(1) ins(%scores : tensor<19x300xf32>)
      outs(%empty : tensor<19x300xf32>) -> tensor<19x300xf32>
  return %shares : tensor<19x300xf32>
}
"""
# Later calls replay a graph, where the profile allows it.
_CALLS = 5


def check_whole_program(target: str, profile: str, time_limit: float) -> str:
    """Runs it in a child process, and says what went wrong. Empty if nothing did."""
    return run_program(__name__, [target, profile], time_limit)


def _run(target: str, profile: str) -> str | None:
    random = np.random.default_rng(0)
    function = ml.compile(_SOURCE, target, profile=profile)
    for _ in range(_CALLS):
        a, b = (random.standard_normal(x, np.float32) / 2 for x in ((19, 37), (37, 300)))
        powers = np.exp(a.astype(np.float64) @ b)
        error = np.abs(function(a, b) / (powers / powers.sum(1, keepdims=True)) - 1).max()
        if not error < 1e-4:
            return f"WRONG: the relative error is {error:.2g}"
    return None


if __name__ == "__main__":
    stop_when_asked(sys.argv[1], 0)
    try:
        sys.exit(_run(*sys.argv[1:]))
    except ml.Error as failure:
        sys.exit(str(failure))
