"""Every pair of slices, each with its scale, summed into one result.

The scales factor, so nine products become two weighted sums and one product. Where each
pair has to stay exact, set `emulation` on a plain product.
"""

from idiom import Idiom

SOURCE = """
!as = tensor<3x${M}x${K}xf32>
!bs = tensor<3x${K}x${N}xf32>
!scales = tensor<3xf32>
#weighted = {
  indexing_maps = [affine_map<(i, j, s) -> (s, i, j)>, affine_map<(i, j, s) -> (s)>,
                   affine_map<(i, j, s) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
func.func @main(%as: !as, %bs: !bs, %sa: !scales, %sb: !scales) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %a_start = arith.constant dense<0.0> : !a
  %a = linalg.generic #weighted ins(%as, %sa : !as, !scales) outs(%a_start : !a) {
  ^bb0(%x: f32, %scale: f32, %so_far: f32):
    %term = arith.mulf %x, %scale : f32
    %next = arith.addf %so_far, %term : f32
    linalg.yield %next : f32
  } -> !a
  %b_start = arith.constant dense<0.0> : !b
  %b = linalg.generic #weighted ins(%bs, %sb : !bs, !scales) outs(%b_start : !b) {
  ^bb0(%x: f32, %scale: f32, %so_far: f32):
    %term = arith.mulf %x, %scale : f32
    %next = arith.addf %so_far, %term : f32
    linalg.yield %next : f32
  } -> !b
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, a, b, sa, sb):
    return (a * sa[:, None, None]).sum(0) @ (b * sb[:, None, None]).sum(0)


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(3, m, k), random(3, k, n), random(3), random(3)],
    reference,
    gemms=3,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
