// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x3xf32>
!d = tensor<5x3xf32>
#weighted = {
  indexing_maps = [affine_map<(i, j, s) -> (s, i, j)>, affine_map<(i, j, s) -> (s)>,
                   affine_map<(i, j, s) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]}

// A sum of up to eight slices that feeds a product is its prologue, and has no record.
// CHECK-LABEL: @eight_slices
// CHECK: %[[A:.*]] = linalg.generic
// CHECK: mublaslt.matmul ins(%[[A]],
func.func @eight_slices(%slices: tensor<8x5x7xf32>, %weights: tensor<8xf32>, %start: !a, %b: !b, %c: !d) -> !d {
  %a = linalg.generic #weighted ins(%slices, %weights : tensor<8x5x7xf32>, tensor<8xf32>) outs(%start : !a) {
  ^bb0(%x: f32, %weight: f32, %so_far: f32):
    %term = arith.mulf %x, %weight : f32
    %next = arith.addf %so_far, %term : f32
    linalg.yield %next : f32
  } -> !a
  // expected-remark @below {{lowered}}
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  return %d : !d
}

// CHECK-LABEL: @nine_slices
// CHECK-COUNT-2: mublaslt.matmul
func.func @nine_slices(%slices: tensor<9x5x7xf32>, %weights: tensor<9xf32>, %start: !a, %b: !b, %c: !d) -> !d {
  // expected-remark @below {{lowered}}
  %a = linalg.generic #weighted ins(%slices, %weights : tensor<9x5x7xf32>, tensor<9xf32>) outs(%start : !a) {
  ^bb0(%x: f32, %weight: f32, %so_far: f32):
    %term = arith.mulf %x, %weight : f32
    %next = arith.addf %so_far, %term : f32
    linalg.yield %next : f32
  } -> !a
  // expected-remark @below {{lowered}}
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !d) -> !d
  return %d : !d
}

// CHECK-LABEL: @no_product_follows
// CHECK: mublaslt.matmul
func.func @no_product_follows(%slices: tensor<8x5x7xf32>, %weights: tensor<8xf32>, %start: !a) -> !a {
  // expected-remark @below {{lowered}}
  %a = linalg.generic #weighted ins(%slices, %weights : tensor<8x5x7xf32>, tensor<8xf32>) outs(%start : !a) {
  ^bb0(%x: f32, %weight: f32, %so_far: f32):
    %term = arith.mulf %x, %weight : f32
    %next = arith.addf %so_far, %term : f32
    linalg.yield %next : f32
  } -> !a
  return %a : !a
}
