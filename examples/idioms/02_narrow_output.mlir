// The sums are f32 and the result f16. The library rounds as it stores.
//
// Run: mublaslt-run 02_narrow_output.mlir --require=lowered,cast_d
// Work: 1 GEMM call, 0 kernels
// Sizes: M = 48, N = 80, K = 64

!d = tensor<48x80xf32>
!a16 = tensor<48x64xf16>
!b16 = tensor<64x80xf16>
!d16 = tensor<48x80xf16>

func.func @main(%a: !a16, %b: !b16) -> !d16 {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a16, !b16) outs(%zero : !d) -> !d
  %r = arith.truncf %d : !d to !d16
  return %r : !d16
}
