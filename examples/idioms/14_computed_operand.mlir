// A is made from its indices and a small vector. One kernel writes it.
//
// Run: mublaslt-run 14_computed_operand.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!row = tensor<48xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @main(%rates: !row, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %empty = tensor.empty() : !a
  %a = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%rates : !row) outs(%empty : !a) {
  ^bb0(%rate: f32, %unused: f32):
    %j = linalg.index 1 : index
    %whole = arith.index_cast %j : index to i32
    %position = arith.sitofp %whole : i32 to f32
    %angle = arith.mulf %rate, %position : f32
    %y = math.cos %angle : f32
    linalg.yield %y : f32
  } -> !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
