// The operands are in memory. That is one call, and the library overlaps its loads with the
// arithmetic.
//
// Run: mublaslt-run 10_plain_product.mlir --require=lowered
// Work: 1 GEMM call, 0 kernels
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>

func.func @main(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
