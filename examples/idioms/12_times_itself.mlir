// A is multiplied by itself. One buffer serves both operands.
//
// Run: mublaslt-run 12_times_itself.mlir --require=lowered
// Work: 1 GEMM call, 0 kernels
// Sizes: M = 48

!square = tensor<48x48xf32>

func.func @main(%a: !square) -> !square {
  %zero = arith.constant dense<0.0> : !square
  %d = linalg.matmul ins(%a, %a : !square, !square) outs(%zero : !square) -> !square
  return %d : !square
}
