"""Host kernels write over an input only when nothing needs it afterwards."""

import re

import numpy as np
import pytest

import mublaslt_mlir as ml
from mublaslt_passes.transforms.memory.plan import offsets as memory_plan

# Products on both sides keep the middle step in a kernel of its own, between intermediates.
PROGRAM = """
!t = tensor<ROWSxCOLUMNSxf32>
!w = tensor<COLUMNSxCOLUMNSxf32>
#same = affine_map<(i, j) -> (i, j)>
func.func @main(%x: !t, %w: !w) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %empty = tensor.empty() : !t
  %s = linalg.matmul ins(%x, %w : !t, !w) outs(%zeros : !t) -> !t
  MIDDLE
  %y = linalg.matmul ins(%p, %w : !t, !w) outs(ADDEND : !t) -> !t
  return %y : !t
}"""
SOFTMAX = "%p = linalg.softmax dimension(1) ins(%s : !t) outs(%empty : !t) -> !t"
MIRRORED = """
  %p = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (j, i)>, #same],
      iterator_types = ["parallel", "parallel"]} ins(%s, %s : !t, !t) outs(%empty : !t) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %difference = arith.subf %a, %b : f32
    linalg.yield %difference : f32
  } -> !t"""


def softmax(s):
    powers = np.exp(s - s.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("rows", "columns", "middle", "addend", "expected", "overwrites"),
    [
        (1001, 128, SOFTMAX, "%zeros", lambda s, w: softmax(s) @ w, 1),
        (70, 45, SOFTMAX, "%zeros", lambda s, w: softmax(s) @ w, 1),
        (70, 45, "%p = math.sin %s : !t", "%zeros", lambda s, w: np.sin(s) @ w, 1),
        (70, 45, SOFTMAX, "%s", lambda s, w: softmax(s) @ w + s, 0),
        (64, 64, MIRRORED, "%zeros", lambda s, w: (s - s.T) @ w, 0),
    ],
    ids=["softmax", "ragged", "elementwise", "needed later", "read out of step"],
)
def test_a_kernel_overwrites_only_a_spent_input(
    monkeypatch, in_process, rows, columns, middle, addend, expected, overwrites
):
    found, successors = [], memory_plan.successors
    monkeypatch.setattr(
        memory_plan, "successors", lambda b: found.append(successors(b)) or found[-1]
    )
    words = {"ROWS": rows, "COLUMNS": columns, "MIDDLE": middle, "ADDEND": addend}
    source = re.sub("|".join(words), lambda word: str(words[word[0]]), PROGRAM)
    # Any other level would fuse the softmax with its products, as attention.
    function = ml.compile(source, numerics="strict")
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, columns), np.float32)
    w = random.standard_normal((columns, columns), np.float32) / 8
    wanted = expected(x.astype(float) @ w, w)
    np.testing.assert_allclose(function(x, w), wanted, atol=1e-5)
    assert sum(map(len, found)) == overwrites
