// RUN: mublaslt-opt %s --mublaslt-batch-siblings | FileCheck %s

!a = tensor<4x7xf32>
!b = tensor<7x3xf32>
!d = tensor<4x3xf32>

// The halves of %x become a batch of two by a reshape, and both share %w.
// CHECK-LABEL: @halves
// CHECK: tensor.expand_shape {{.*}} into tensor<2x4x7xf32>
// CHECK: mublaslt.matmul ins({{.*}} : tensor<2x4x7xf32>, tensor<7x3xf32>) {{.*}} -> tensor<2x4x3xf32>
// CHECK-NOT: mublaslt.matmul
// CHECK: arith.mulf
func.func @halves(%x: tensor<8x7xf32>, %w: !b, %d: !d) -> !d {
  %top = tensor.extract_slice %x[0, 0] [4, 7] [1, 1] : tensor<8x7xf32> to !a
  %bottom = tensor.extract_slice %x[4, 0] [4, 7] [1, 1] : tensor<8x7xf32> to !a
  %p = mublaslt.matmul ins(%top, %w : !a, !b) outs(%d : !d) -> !d
  %q = mublaslt.matmul ins(%bottom, %w : !a, !b) outs(%d : !d) -> !d
  %r = arith.mulf %p, %q : !d
  return %r : !d
}

// A batch of two separate tensors would need a copy.
// CHECK-LABEL: @separate_tensors
// CHECK-COUNT-2: mublaslt.matmul {{.*}} -> tensor<4x3xf32>
func.func @separate_tensors(%x: !a, %y: !a, %w: !b, %d: !d) -> !d {
  %p = mublaslt.matmul ins(%x, %w : !a, !b) outs(%d : !d) -> !d
  %q = mublaslt.matmul ins(%y, %w : !a, !b) outs(%d : !d) -> !d
  %r = arith.mulf %p, %q : !d
  return %r : !d
}
