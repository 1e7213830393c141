// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-bufferize | FileCheck %s

!m = tensor<4x4xf32>

// The destination is an argument, which the caller still owns, so the result gets a new buffer.
// CHECK-LABEL: @argument_as_destination
// CHECK-SAME: -> memref<4x4xf32>
// CHECK: %[[D:.*]] = memref.alloc()
// CHECK: mublaslt.matmul {{.*}} outs(%[[D]] :
// CHECK: return %[[D]]
func.func @argument_as_destination(%a: !m, %b: !m, %d: !m) -> !m {
  %r = mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m) -> !m
  return %r : !m
}

// CHECK-LABEL: @shared_empty_tensor
// CHECK: %[[FIRST:.*]] = memref.alloc()
// CHECK: mublaslt.matmul {{.*}} outs(%[[FIRST]] :
// CHECK: %[[SECOND:.*]] = memref.alloc()
// CHECK: mublaslt.matmul ins(%[[FIRST]], {{.*}} outs(%[[SECOND]] :
func.func @shared_empty_tensor(%a: !m, %b: !m) -> !m {
  %empty = tensor.empty() : !m
  %p = mublaslt.matmul ins(%a, %b : !m, !m) outs(%empty : !m) -> !m
  %q = mublaslt.matmul ins(%p, %b : !m, !m) outs(%empty : !m) -> !m
  return %q : !m
}

// -----

func.func @no_form_on_buffers(%x: tensor<4xf32>, %to: tensor<8xf32>, %at: tensor<4x1xindex>) -> tensor<8xf32> {
  // expected-error @below {{cannot compile tensor.scatter on tensors}}
  %y = tensor.scatter %x into %to[%at] scatter_dims([0]) unique
      : (tensor<4xf32>, tensor<8xf32>, tensor<4x1xindex>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
