"""f32 sums stored as f16: the library rounds as it stores."""

from idiom import Idiom

SOURCE = """
!a16 = tensor<${M}x${K}xf16>
!b16 = tensor<${K}x${N}xf16>
!d16 = tensor<${M}x${N}xf16>
func.func @main(%a: !a16, %b: !b16) -> !d16 {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a16, !b16) outs(%zero : !d) -> !d
  %r = arith.truncf %d : !d to !d16
  return %r : !d16
}
"""


def reference(xp, a, b):
    return a @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k).astype("float16"), random(k, n).astype("float16")],
    reference,
    gemms=1,
    kernels=0,
    tolerance=1e-3,
)

if __name__ == "__main__":
    IDIOM.check()
