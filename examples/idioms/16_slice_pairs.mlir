// Each of three slices of A meets each of three slices of B, and every slice has a scale. The
// scales factor, so the nine products are written as two weighted sums and one product. Each sum
// is a kernel that stages an operand of the one call.
//
// Where each pair has to stay exact, set `emulation` on a plain product.
//
// Run: mublaslt-run 16_slice_pairs.mlir --require=lowered
// Work: 1 GEMM call, 2 kernels
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!as = tensor<3x48x64xf32>
!bs = tensor<3x64x80xf32>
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
