"""f32 data summed in f64: the result is correctly rounded, or nearly so."""

from idiom import Idiom, cast

SOURCE = """
!wide = tensor<${M}x${N}xf64>
func.func @main(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !wide
  %sums = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !wide) -> !wide
  %d = arith.truncf %sums : !wide to !d
  return %d : !d
}
"""


def reference(xp, a, b):
    return cast(xp, cast(xp, a, "float64") @ cast(xp, b, "float64"), "float32")


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n)],
    reference,
    gemms=1,
    kernels=3,
    tolerance=6e-8,
)

if __name__ == "__main__":
    IDIOM.check()
