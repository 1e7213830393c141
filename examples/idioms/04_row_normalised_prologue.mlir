// The rows of A are normalised before the product. What the call does not absorb of that is one
// kernel.
//
// Run: mublaslt-run 04_row_normalised_prologue.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!row = tensor<48xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#with_row = {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
#over_rows = {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}

func.func @main(%raw: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %norms_start = arith.constant dense<0.0> : !row
  %norms = linalg.generic #over_rows ins(%raw : !a) outs(%norms_start : !row) {
  ^bb0(%x: f32, %so_far: f32):
    %square = arith.mulf %x, %x : f32
    %next = arith.addf %so_far, %square : f32
    linalg.yield %next : f32
  } -> !row
  %a = linalg.generic #with_row ins(%raw, %norms : !a, !row)
      outs(%raw : !a) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %inverse = math.rsqrt %v : f32
    %y = arith.mulf %x, %inverse : f32
    linalg.yield %y : f32
  } -> !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
