"""Operands in memory: one call, and the library overlaps its loads with the arithmetic."""

from idiom import Idiom

SOURCE = """
func.func @main(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, a, b):
    return a @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n)],
    reference,
    gemms=1,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
