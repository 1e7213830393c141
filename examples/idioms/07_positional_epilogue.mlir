// A bias and a causal mask follow the product. The bias joins the call, and the mask is one
// kernel.
//
// Run: mublaslt-run 07_positional_epilogue.mlir --require=lowered,bias
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!bias = tensor<80xf32>
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
#each = {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
#with_column = {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}

func.func @main(%a: !a, %b: !b, %bias: !bias) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %biased = linalg.generic #with_column ins(%d, %bias : !d, !bias)
      outs(%d : !d) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %y = arith.addf %x, %v : f32
    linalg.yield %y : f32
  } -> !d
  %r = linalg.generic #each ins(%biased : !d) outs(%biased : !d) {
  ^bb0(%x: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %seen = arith.cmpi ule, %j, %i : index
    %hidden = arith.constant 0.0 : f32
    %y = arith.select %seen, %x, %hidden : f32
    linalg.yield %y : f32
  } -> !d
  return %r : !d
}
