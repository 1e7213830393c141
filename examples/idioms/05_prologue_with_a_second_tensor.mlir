// A is gated by a second tensor before the product, in one kernel.
//
// Run: mublaslt-run 05_prologue_with_a_second_tensor.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>

func.func @main(%x: !a, %b: !b, %gate: !a) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %open = math.tanh %gate : !a
  %a = arith.mulf %x, %open : !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
