"""A @ A: one buffer serves both operands."""

from idiom import Idiom

SOURCE = """
!square = tensor<${M}x${M}xf32>
func.func @main(%a: !square) -> !square {
  %zero = arith.constant dense<0.0> : !square
  %d = linalg.matmul ins(%a, %a : !square, !square) outs(%zero : !square) -> !square
  return %d : !square
}
"""


def reference(xp, a):
    return a @ a


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, m)],
    reference,
    gemms=1,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
