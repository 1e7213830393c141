"""f16 data with f32 sums: the casts vanish into a 16-bit GEMM."""

from idiom import Idiom, cast

SOURCE = """
!a16 = tensor<${M}x${K}xf16>
!b16 = tensor<${K}x${N}xf16>
func.func @main(%a16: !a16, %b16: !b16) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %a = arith.extf %a16 : !a16 to !a
  %b = arith.extf %b16 : !b16 to !b
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, a, b):
    return cast(xp, a, "float32") @ cast(xp, b, "float32")


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k).astype("float16"), random(k, n).astype("float16")],
    reference,
    gemms=1,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
