"""Rows normalised before the product: the sum and the scaling are one kernel."""

from idiom import Idiom

SOURCE = """
func.func @main(%raw: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %norms_start = arith.constant dense<0.0> : !row
  %norms = linalg.generic #over_rows ins(%raw : !a) outs(%norms_start : !row) {
  ^bb0(%x: f32, %so_far: f32):
    %square = arith.mulf %x, %x : f32
    %next = arith.addf %so_far, %square : f32
    linalg.yield %next : f32
  } -> !row
  %a = linalg.generic #with_row ins(%raw, %norms : !a, !row)
      outs(%raw : !a) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %inverse = math.rsqrt %v : f32
    %y = arith.mulf %x, %inverse : f32
    linalg.yield %y : f32
  } -> !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, x, b):
    return (x / xp.sqrt((x * x).sum(1))[:, None]) @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
