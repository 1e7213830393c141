// A is multiplied by its own transpose. One buffer serves both operands.
//
// Run: mublaslt-run 11_times_its_transpose.mlir --require=lowered,transpose_b
// Work: 1 GEMM call, 0 kernels
// Sizes: M = 48, K = 64

!a = tensor<48x64xf32>
!turned = tensor<64x48xf32>
!gram = tensor<48x48xf32>

func.func @main(%a: !a) -> !gram {
  %zero = arith.constant dense<0.0> : !gram
  %empty = tensor.empty() : !turned
  %b = linalg.transpose ins(%a : !a) outs(%empty : !turned) permutation = [1, 0]
  %d = linalg.matmul ins(%a, %b : !a, !turned) outs(%zero : !gram) -> !gram
  return %d : !gram
}
