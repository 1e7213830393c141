"""A @ A.T: one buffer serves both operands."""

from idiom import Idiom

SOURCE = """
!turned = tensor<${K}x${M}xf32>
!gram = tensor<${M}x${M}xf32>
func.func @main(%a: !a) -> !gram {
  %zero = arith.constant dense<0.0> : !gram
  %empty = tensor.empty() : !turned
  %b = linalg.transpose ins(%a : !a) outs(%empty : !turned) permutation = [1, 0]
  %d = linalg.matmul ins(%a, %b : !a, !turned) outs(%zero : !gram) -> !gram
  return %d : !gram
}
"""


def reference(xp, a):
    return a @ a.T


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k)],
    reference,
    gemms=1,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
