// RUN: mublaslt-opt %s --mublaslt-declare-entries=in-place=0 --mublaslt-bufferize \
// RUN:   --mublaslt-write-back | FileCheck %s

// CHECK-LABEL: func @already_there
// CHECK-SAME: (%[[STATE:.*]]: memref<8xf32>
// CHECK-NEXT: arith.constant
// CHECK-NEXT: memref.store %{{.*}}, %[[STATE]]
// CHECK-NEXT: return %[[STATE]]
func.func @already_there(%state: tensor<8xf32>, %at: index) -> tensor<8xf32> {
  %one = arith.constant 1.0 : f32
  %new = tensor.insert %one into %state[%at] : tensor<8xf32>
  return %new : tensor<8xf32>
}

// The old value is saved before the new one takes its place.
// CHECK-LABEL: func @old_value_returned
// CHECK-SAME: (%[[STATE:[a-z0-9]+]]: memref<8xf32>
// CHECK-SAME: %[[OTHER:[a-z0-9]+]]: memref<8xf32>) ->
// CHECK: %[[SAVED:.*]] = memref.alloc
// CHECK-NEXT: memref.copy %[[STATE]], %[[SAVED]]
// CHECK-NEXT: memref.copy %[[OTHER]], %[[STATE]]
// CHECK-NEXT: return %[[STATE]], %[[SAVED]]
func.func @old_value_returned(%state: tensor<8xf32> {mublaslt.in_place = 0}, %other: tensor<8xf32>)
    -> (tensor<8xf32>, tensor<8xf32>) {
  return %other, %state : tensor<8xf32>, tensor<8xf32>
}
