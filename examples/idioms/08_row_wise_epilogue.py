"""Scaled scores and their softmax: the scale is alpha, and the softmax one kernel."""

from idiom import Idiom

SOURCE = """
func.func @main(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %scale = arith.constant dense<0.03125> : !d
  %scores = arith.mulf %d, %scale : !d
  %r = linalg.softmax dimension(1) ins(%scores : !d) outs(%scores : !d) -> !d
  return %r : !d
}
"""


def reference(xp, a, b):
    scores = a @ b / 32
    powers = xp.exp(scores - xp.amax(scores, 1)[:, None])
    return powers / powers.sum(1)[:, None]


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
