// Lowered IR runs without Python, and a failure does not end the process.
// RUN: mublaslt-opt %s --mublaslt-pipeline -o %t.mlir
// RUN: mlir-runner %t.mlir -e main --entry-point-result=f32 --shared-libs=%runtime | FileCheck %s
// RUN: mlir-runner %t.mlir -e fails --entry-point-result=f32 --shared-libs=%runtime 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FAILS

// CHECK: 2.300000e+01
func.func @main() -> f32 {
  %a = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %b = arith.constant dense<[[1.0], [0.0], [2.0]]> : tensor<3x1xf32>
  %c = arith.constant dense<[[0.0], [7.0]]> : tensor<2x1xf32>
  %d = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x1xf32>)
      outs(%c : tensor<2x1xf32>) -> tensor<2x1xf32>
  %row = arith.constant 1 : index
  %column = arith.constant 0 : index
  %element = tensor.extract %d[%row, %column] : tensor<2x1xf32>
  return %element : f32
}

// FAILS: the answer is not small
func.func @fails() -> f32 {
  %answer = func.call @main() : () -> f32
  %one = arith.constant 1.0 : f32
  %small = arith.cmpf olt, %answer, %one : f32
  cf.assert %small, "the answer is not small"
  return %answer : f32
}
