// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt='remarks require=lowered' -verify-diagnostics | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>

// CHECK-LABEL: @marked_product
// CHECK-NEXT: linalg.matmul {mublaslt.skip}
// CHECK-NEXT: mublaslt.matmul
func.func @marked_product(%a: !a, %b: !b, %c: !d) -> (!d, !d) {
  // expected-remark @below {{not lowered: skipped}}
  %0 = linalg.matmul {mublaslt.skip} ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  // expected-remark @below {{lowered, absorbed c}}
  %1 = linalg.matmul ins(%a, %b : !a, !b) outs(%0 : !d) -> !d
  return %0, %1 : !d, !d
}

// CHECK-LABEL: @marked_epilogue
// CHECK: mublaslt.matmul
// CHECK-NOT: relu
// CHECK: linalg.max {mublaslt.skip}
func.func @marked_epilogue(%a: !a, %b: !b, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{skipped}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  %1 = linalg.max {mublaslt.skip} ins(%0, %zero : !d, !d) outs(%0 : !d) -> !d
  return %1 : !d
}

// CHECK-LABEL: @marked_operands
// CHECK: %[[B:.*]] = linalg.transpose {{.*}}mublaslt.skip
// CHECK: %[[C:.*]] = linalg.broadcast {{.*}}mublaslt.skip
// CHECK: mublaslt.matmul ins(%arg0, %[[B]] {{.*}} c(%[[C]]
func.func @marked_operands(%a: !a, %w: tensor<11x7xf32>, %bias: tensor<11xf32>) -> !d {
  %e = tensor.empty() : !b
  %f = tensor.empty() : !d
  %b = linalg.transpose ins(%w : tensor<11x7xf32>) outs(%e : !b) permutation = [1, 0] {mublaslt.skip}
  %c = linalg.broadcast ins(%bias : tensor<11xf32>) outs(%f : !d) dimensions = [0] {mublaslt.skip}
  // expected-remark @below {{lowered, absorbed c}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @marked_on_memrefs
// CHECK: linalg.fill {mublaslt.skip}
// CHECK-NEXT: mublaslt.matmul
// CHECK-NEXT: linalg.negf {mublaslt.skip}
func.func @marked_on_memrefs(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill {mublaslt.skip} ins(%zero : f32) outs(%d : memref<5x11xf32>)
  // expected-remark @below {{skipped}}
  linalg.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) outs(%d : memref<5x11xf32>)
  linalg.negf {mublaslt.skip} ins(%d : memref<5x11xf32>) outs(%d : memref<5x11xf32>)
  return
}

// CHECK-LABEL: @marked_function
// CHECK-NEXT: linalg.matmul
func.func private @marked_function(%a: !a, %b: !b, %c: !d) -> !d attributes {mublaslt.skip} {
  // expected-remark @below {{not lowered: skipped}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @marked_convolution
// CHECK-NEXT: linalg.conv_2d_nhwc_hwcf {mublaslt.skip}
func.func private @marked_convolution(%x: tensor<1x6x6x2xf32>, %w: tensor<3x3x2x4xf32>, %y: tensor<1x4x4x4xf32>)
    -> tensor<1x4x4x4xf32> {
  // expected-remark @below {{not lowered: skipped}}
  %0 = linalg.conv_2d_nhwc_hwcf {mublaslt.skip} ins(%x, %w : tensor<1x6x6x2xf32>, tensor<3x3x2x4xf32>)
      outs(%y : tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
  return %0 : tensor<1x4x4x4xf32>
}

// The product's own attributes go with it, and none is taken for one of our op's.
// CHECK-LABEL: @annotated
// CHECK-NEXT: mublaslt.matmul {{.*}} {__root__, mine.tile = array<i64: 4, 8>, user.alpha = 2.000000e+00 : f64} ->
func.func @annotated(%a: !a, %b: !b, %c: !d) -> !d {
  // expected-remark @below {{lowered}}
  %0 = linalg.matmul {alpha = 2.0, mine.tile = array<i64: 4, 8>, __root__}
      ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  return %0 : !d
}
