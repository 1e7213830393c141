// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!m = tensor<?x?xf32>

// The assert that follows the product guards the addend, so the call comes after it.
// CHECK-LABEL: @assert_stays_ahead
// CHECK-NOT: linalg.
// CHECK: cf.assert %{{.*}}, "rows differ"
// CHECK: mublaslt.matmul {{.*}} c(%arg2
// CHECK-NOT: linalg.
func.func @assert_stays_ahead(%a: !m, %b: !m, %c: !m) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : !m
  %n = tensor.dim %b, %c1 : !m
  %e = tensor.empty(%m, %n) : !m
  %init = linalg.fill ins(%zero : f32) outs(%e : !m) -> !m
  // expected-remark @below {{absorbed c, relu}}
  %0 = linalg.matmul ins(%a, %b : !m, !m) outs(%init : !m) -> !m
  %rows = tensor.dim %0, %c0 : !m
  %wanted = tensor.dim %c, %c0 : !m
  %same = arith.cmpi eq, %rows, %wanted : index
  cf.assert %same, "rows differ"
  %1 = linalg.add ins(%0, %c : !m, !m) outs(%0 : !m) -> !m
  %2 = linalg.max ins(%1, %init : !m, !m) outs(%1 : !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @two_dynamic_axes
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul {{.*}} c(%{{.*}} : tensor<?x11xf32>) {{.*}} -> tensor<?x11xf32>
// CHECK-NOT: linalg.
!x = tensor<?x?x7xf32>
!y = tensor<?x?x11xf32>
func.func @two_dynamic_axes(%x: !x, %w: tensor<7x11xf32>, %c: !y) -> !y {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c11 = arith.constant 11 : index
  %zero = arith.constant 0.0 : f32
  %a = tensor.collapse_shape %x [[0, 1], [2]] : !x into tensor<?x7xf32>
  %rows = tensor.dim %a, %c0 : tensor<?x7xf32>
  %e = tensor.empty(%rows) : tensor<?x11xf32>
  %init = linalg.fill ins(%zero : f32) outs(%e : tensor<?x11xf32>) -> tensor<?x11xf32>
  // expected-remark @below {{absorbed c}}
  %0 = linalg.matmul ins(%a, %w : tensor<?x7xf32>, tensor<7x11xf32>)
      outs(%init : tensor<?x11xf32>) -> tensor<?x11xf32>
  %batch = tensor.dim %x, %c0 : !x
  %length = tensor.dim %x, %c1 : !x
  %shape = tensor.from_elements %batch, %length, %c11 : tensor<3xindex>
  %1 = tensor.reshape %0(%shape) : (tensor<?x11xf32>, tensor<3xindex>) -> !y
  %2 = linalg.add ins(%1, %c : !y, !y) outs(%1 : !y) -> !y
  return %2 : !y
}

// Near miss: a cast that claims a size is a check, so the call does not look behind it.
// CHECK-LABEL: @cast_stays
// CHECK-NOT: linalg.
// CHECK: %[[A:.*]] = tensor.cast %arg0
// CHECK: mublaslt.matmul ins(%[[A]],
// CHECK-NOT: linalg.
func.func @cast_stays(%x: tensor<?x7xf32>, %w: tensor<7x11xf32>, %c: tensor<4x11xf32>) -> tensor<4x11xf32> {
  %a = tensor.cast %x : tensor<?x7xf32> to tensor<4x7xf32>
  // expected-remark @below {{absorbed c}}
  %0 = linalg.matmul ins(%a, %w : tensor<4x7xf32>, tensor<7x11xf32>)
      outs(%c : tensor<4x11xf32>) -> tensor<4x11xf32>
  return %0 : tensor<4x11xf32>
}
