// One product feeds the next. They are two calls, with the ReLU in the first.
//
// Run: mublaslt-run 13_chained_products.mlir --require=lowered,relu
// Work: 2 GEMM calls, 0 kernels
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!w = tensor<80x64xf32>

func.func @main(%a: !a, %b: !b, %w: !w) -> !a {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %hidden = arith.maximumf %d, %zero : !d
  %start = arith.constant dense<0.0> : !a
  %r = linalg.matmul ins(%hidden, %w : !d, !w) outs(%start : !a) -> !a
  return %r : !a
}
