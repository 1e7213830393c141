"""A function of each input element before the product: one kernel, however many steps."""

from idiom import Idiom

SOURCE = """
func.func @main(%x: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %curved = math.tanh %x : !a
  %a = arith.mulf %curved, %x : !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, x, b):
    return (xp.tanh(x) * x) @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
