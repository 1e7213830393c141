"""Rows shifted by a running maximum that earlier tiles began."""

from idiom import Idiom

SOURCE = """
func.func @main(%a: !a, %b: !b, %earlier: !row) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %largest = linalg.reduce { arith.maximumf } ins(%d : !d) outs(%earlier : !row) dimensions = [1]
  %r = linalg.generic #with_row ins(%d, %largest : !d, !row)
      outs(%d : !d) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %y = arith.subf %x, %v : f32
    linalg.yield %y : f32
  } -> !d
  return %r : !d
}
"""


def reference(xp, a, b, earlier):
    d = a @ b
    return d - xp.maximum(xp.amax(d, 1), earlier)[:, None]


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n), 20 * random(m)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
