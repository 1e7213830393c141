// Scores are scaled and go through a softmax. The scale is the call's alpha, and the softmax is
// one kernel.
//
// Run: mublaslt-run 08_row_wise_epilogue.mlir --require=lowered,alpha
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>

func.func @main(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %scale = arith.constant dense<0.03125> : !d
  %scores = arith.mulf %d, %scale : !d
  %r = linalg.softmax dimension(1) ins(%scores : !d) outs(%scores : !d) -> !d
  return %r : !d
}
