// The data are f32 and the sums f64, so the result is correctly rounded, or nearly so. Kernels
// widen the operands and narrow the result.
//
// Run: mublaslt-run 19_wider_accumulation.mlir --require=lowered
// Work: 1 GEMM call, 3 kernels
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!wide = tensor<48x80xf64>

func.func @main(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !wide
  %sums = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !wide) -> !wide
  %d = arith.truncf %sums : !wide to !d
  return %d : !d
}
