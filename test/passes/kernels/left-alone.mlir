// RUN: mublaslt-opt %s --mublaslt-outline-kernels | FileCheck %s

func.func private @opaque(f32) -> f32

// What it reads still becomes a kernel.
// CHECK-LABEL: func @body_with_a_call
// CHECK: %[[X:.*]] = mublaslt.launch
// CHECK: linalg.map {{.*}}ins(%[[X]]
func.func @body_with_a_call(%x: tensor<8xf32>) -> tensor<8xf32> {
  %powers = math.exp %x : tensor<8xf32>
  %y = linalg.map ins(%powers : tensor<8xf32>) outs(%x : tensor<8xf32>) (%in: f32, %out: f32) {
    %r = func.call @opaque(%in) : (f32) -> f32
    linalg.yield %r : f32
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: func @odd_width
// CHECK-NEXT: arith.addi {{.*}} tensor<8xi4>
func.func @odd_width(%x: tensor<8xi4>) -> tensor<8xi4> {
  %y = arith.addi %x, %x : tensor<8xi4>
  return %y : tensor<8xi4>
}

// CHECK-LABEL: func @views
// CHECK-NEXT: tensor.collapse_shape
// CHECK-NEXT: return
func.func @views(%x: tensor<2x4xf32>) -> tensor<8xf32> {
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<2x4xf32> into tensor<8xf32>
  return %y : tensor<8xf32>
}
