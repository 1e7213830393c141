// Three products are summed under one bias and ReLU. Each call adds to the result of the one
// before it.
//
// Run: mublaslt-run 15_sum_of_products.mlir --require=lowered,c:2,bias,relu
// Work: 3 GEMM calls, 0 kernels
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!bias = tensor<80xf32>
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
#with_column = {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}

func.func @main(%a: !a, %b: !b, %a2: !a, %b2: !b, %a3: !a, %b3: !b,
                %bias: !bias) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %d2 = linalg.matmul ins(%a2, %b2 : !a, !b) outs(%zero : !d) -> !d
  %d3 = linalg.matmul ins(%a3, %b3 : !a, !b) outs(%zero : !d) -> !d
  %two = arith.addf %d, %d2 : !d
  %three = arith.addf %two, %d3 : !d
  %biased = linalg.generic #with_column ins(%three, %bias : !d, !bias)
      outs(%three : !d) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %y = arith.addf %x, %v : f32
    linalg.yield %y : f32
  } -> !d
  %r = arith.maximumf %biased, %zero : !d
  return %r : !d
}
