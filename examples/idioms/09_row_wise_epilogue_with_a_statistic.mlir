// Each row of the product is shifted by a running maximum that earlier tiles began, in one kernel.
//
// Run: mublaslt-run 09_row_wise_epilogue_with_a_statistic.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!row = tensor<48xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#with_row = {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}

func.func @main(%a: !a, %b: !b, %earlier: !row) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %largest = linalg.reduce { arith.maximumf } ins(%d : !d) outs(%earlier : !row) dimensions = [1]
  %r = linalg.generic #with_row ins(%d, %largest : !d, !row)
      outs(%d : !d) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %y = arith.subf %x, %v : f32
    linalg.yield %y : f32
  } -> !d
  return %r : !d
}
