"""Calls a product and a kernel until a graph replays them, with new data in each call."""

from __future__ import annotations

import sys

import numpy as np

from mublaslt_dialect.errors import Error
from mublaslt_mlir.compiler.compiler import compile
from mublaslt_mlir.execution.runtime import Option
from mublaslt_mlir.probe.problem import DTYPES
from mublaslt_mlir.probe.resident import ResidentCall
from mublaslt_mlir.probe.stopping import stop_when_asked

_SOURCE = """
func.func @main(%a: tensor<24x40x{0}>, %b: tensor<40x56x{0}>) -> tensor<24x56xf32> {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<24x56xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<24x56xf32>) -> tensor<24x56xf32>
  %product = linalg.matmul ins(%a, %b : tensor<24x40x{0}>, tensor<40x56x{0}>)
      outs(%zeros : tensor<24x56xf32>) -> tensor<24x56xf32>
  %squares = linalg.square ins(%product : tensor<24x56xf32>)
      outs(%empty : tensor<24x56xf32>) -> tensor<24x56xf32>
  return %squares : tensor<24x56xf32>
}}
"""
_CALLS = 5


def _replays(element: str, target: str, device: int, profile: str) -> int:
    function = compile(_SOURCE.format(element), target, profile=profile)
    function._set_option(Option.GRAPHS, 1)
    resident, random = ResidentCall(function, device), np.random.default_rng(0)
    for call in range(_CALLS):
        a, b = (random.integers(-3, 4, shape) for shape in ((24, 40), (40, 56)))
        resident.set_arguments([each.astype(DTYPES[element]) for each in (a, b)])
        resident.run()
        if not np.array_equal(resident.result(), (a @ b) ** 2):
            sys.exit(f"WRONG: call {call + 1} of a product of {element} and a kernel")
    return function.counters()["graph_replays"]


def _run(target: str, device: int, profile: str) -> str | None:
    stop_when_asked(target, device)
    # One device captures f16 and refuses f32. A refusal must do no harm.
    replays = [_replays(element, target, device, profile) for element in ("f16", "f32")]
    return None if any(replays) else "refused: no call could be captured"


if __name__ == "__main__":
    try:
        sys.exit(_run(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
    except Error as failure:
        sys.exit(f"refused: {failure}")
