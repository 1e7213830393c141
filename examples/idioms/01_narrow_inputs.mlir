// The data are f16 and the sums f32. The casts vanish into a 16-bit GEMM.
//
// Run: mublaslt-run 01_narrow_inputs.mlir --require=lowered,cast_a,cast_b
// Work: 1 GEMM call, 0 kernels
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>
!a16 = tensor<48x64xf16>
!b16 = tensor<64x80xf16>

func.func @main(%a16: !a16, %b16: !b16) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %a = arith.extf %a16 : !a16 to !a
  %b = arith.extf %b16 : !b16 to !b
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
