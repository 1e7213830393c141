// RUN: mublaslt-opt %s --mublaslt-snapshot-memrefs | FileCheck %s

// CHECK-LABEL: @needed_after_the_write
// CHECK: memref.copy %{{.*}}, %[[COPY:[^ ]*]] :
// CHECK: %[[OLD:.*]] = bufferization.to_tensor %[[COPY]]
// CHECK: arith.negf %[[OLD]]
// CHECK: linalg.fill
func.func @needed_after_the_write(%m: memref<4xf32>, %new: f32) -> tensor<4xf32> {
  %view = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %negated = arith.negf %view : tensor<4xf32>
  linalg.fill ins(%new : f32) outs(%m : memref<4xf32>)
  return %negated : tensor<4xf32>
}

// CHECK-LABEL: @another_memref_is_written
// CHECK-NOT: memref.copy
func.func @another_memref_is_written(%m: memref<4xf32>, %other: memref<4xf32>, %new: f32) -> tensor<4xf32> {
  %view = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %negated = arith.negf %view : tensor<4xf32>
  linalg.fill ins(%new : f32) outs(%other : memref<4xf32>)
  return %negated : tensor<4xf32>
}

// CHECK-LABEL: @copied_once_for_a_loop
// CHECK: memref.copy
// CHECK: scf.for
// CHECK-NOT: memref.copy
func.func @copied_once_for_a_loop(%m: memref<4xf32>, %x: tensor<4xf32>, %n: index, %new: f32) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %view = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %total = scf.for %i = %c1 to %n step %c1 iter_args(%sum = %x) -> tensor<4xf32> {
    %next = arith.addf %sum, %view : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  linalg.fill ins(%new : f32) outs(%m : memref<4xf32>)
  return %total : tensor<4xf32>
}

// CHECK-LABEL: @numbers_on_each_side_of_a_write
// CHECK: bufferization.to_tensor
// CHECK-NOT: memref.copy
// CHECK: %[[OWN:.*]] = bufferization.to_tensor
// CHECK-NEXT: tensor.extract %[[OWN]]
// CHECK-NEXT: linalg.fill
func.func @numbers_on_each_side_of_a_write(%m: memref<4xf32>, %i: index, %new: f32) -> (f32, f32) {
  %view = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %before = tensor.extract %view[%i] : tensor<4xf32>
  linalg.fill ins(%new : f32) outs(%m : memref<4xf32>)
  %after = tensor.extract %view[%i] : tensor<4xf32>
  return %before, %after : f32, f32
}
