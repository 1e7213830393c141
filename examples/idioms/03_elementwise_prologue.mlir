// A function is applied to each element of A before the product. It is one kernel, however many
// steps it has.
//
// Run: mublaslt-run 03_elementwise_prologue.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48, N = 80, K = 64

!a = tensor<48x64xf32>
!b = tensor<64x80xf32>
!d = tensor<48x80xf32>

func.func @main(%x: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %curved = math.tanh %x : !a
  %a = arith.mulf %curved, %x : !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
