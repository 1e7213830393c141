"""An input gated by a second tensor before the product."""

from idiom import Idiom

SOURCE = """
func.func @main(%x: !a, %b: !b, %gate: !a) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %open = math.tanh %gate : !a
  %a = arith.mulf %x, %open : !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, x, b, gate):
    return (x * xp.tanh(gate)) @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n), random(m, k)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
