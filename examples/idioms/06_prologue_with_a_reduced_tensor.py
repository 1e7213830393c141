"""An input weighted by the softmax of a second tensor: still one kernel."""

from idiom import Idiom

SOURCE = """
func.func @main(%x: !a, %b: !b, %logits: !a) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %weights = linalg.softmax dimension(1) ins(%logits : !a) outs(%logits : !a) -> !a
  %a = arith.mulf %x, %weights : !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, x, b, logits):
    powers = xp.exp(logits - xp.amax(logits, 1)[:, None])
    return (x * powers / powers.sum(1)[:, None]) @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n), random(m, k)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
