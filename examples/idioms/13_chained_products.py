"""One product feeds the next: two calls, with the ReLU in the first."""

from idiom import Idiom

SOURCE = """
!w = tensor<${N}x${K}xf32>
func.func @main(%a: !a, %b: !b, %w: !w) -> !a {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %hidden = arith.maximumf %d, %zero : !d
  %start = arith.constant dense<0.0> : !a
  %r = linalg.matmul ins(%hidden, %w : !d, !w) outs(%start : !a) -> !a
  return %r : !a
}
"""


def reference(xp, a, b, w):
    return (a @ b).clip(0) @ w


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n), random(n, k)],
    reference,
    gemms=2,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
