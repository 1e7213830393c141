// A is weighted by the softmax of a second tensor before the product. That is still one kernel.
//
// Run: mublaslt-run 06_prologue_with_a_reduced_tensor.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>

func.func @main(%x: !a, %b: !b, %logits: !a) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %weights = linalg.softmax dimension(1) ins(%logits : !a) outs(%logits : !a) -> !a
  %a = arith.mulf %x, %weights : !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
