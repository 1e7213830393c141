// RUN: mublaslt-opt %s -split-input-file --mublaslt-join-siblings=target=cuda | FileCheck %s
// RUN: mublaslt-opt %s -split-input-file --mublaslt-join-siblings | FileCheck %s --check-prefix=HOST

// HOST-NOT: tensor.concat dim({{.}}) %arg

// Two spellings of one view are the same operand, and the widths may differ.
// CHECK-LABEL: @widths
// CHECK: %[[W:.*]] = tensor.concat dim(1) %arg1, %arg2
// CHECK: %[[D:.*]] = mublaslt.matmul ins(%{{.*}}, %[[W]] {{.*}} -> tensor<6x12xf32>
// CHECK: %[[P:.*]] = tensor.extract_slice %[[D]][0, 0] [6, 8]
// CHECK: %[[Q:.*]] = tensor.extract_slice %[[D]][0, 8] [6, 4]
// CHECK-NOT: mublaslt.matmul
// CHECK: tensor.concat dim(1) %[[Q]], %[[P]]
func.func @widths(%x: tensor<2x3x7xf32>, %v: tensor<7x8xf32>, %w: tensor<7x4xf32>, %d: tensor<6x8xf32>, %e: tensor<6x4xf32>) -> tensor<6x12xf32> {
  %a = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x7xf32> into tensor<6x7xf32>
  %p = mublaslt.matmul ins(%a, %v : tensor<6x7xf32>, tensor<7x8xf32>) outs(%d : tensor<6x8xf32>) -> tensor<6x8xf32>
  %b = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x7xf32> into tensor<6x7xf32>
  %q = mublaslt.matmul ins(%b, %w : tensor<6x7xf32>, tensor<7x4xf32>) outs(%e : tensor<6x4xf32>) -> tensor<6x4xf32>
  %r = tensor.concat dim(1) %q, %p : (tensor<6x4xf32>, tensor<6x8xf32>) -> tensor<6x12xf32>
  return %r : tensor<6x12xf32>
}

// -----

!x = tensor<16x2048xbf16>
!w = tensor<1024x2048xbf16>
!d = tensor<16x1024xbf16>

// CHECK-LABEL: @large_frozen_weights
// CHECK: tensor.concat dim(0)
// CHECK: mublaslt.matmul
// CHECK-NOT: mublaslt.matmul
func.func @large_frozen_weights(%x: !x, %v: !w {mublaslt.frozen}, %w: !w {mublaslt.frozen}, %d: !d) -> !d {
  %p = mublaslt.matmul ins(%x, %v : !x, !w) outs(%d : !d) {transpose_b} -> !d
  %q = mublaslt.matmul ins(%x, %w : !x, !w) outs(%d : !d) {transpose_b} -> !d
  %r = arith.mulf %p, %q : !d
  return %r : !d
}

// Copying these in each call would cost more than a call.
// CHECK-LABEL: @large_weights_that_may_change
// CHECK-NOT: tensor.concat
func.func @large_weights_that_may_change(%x: !x, %v: !w {mublaslt.frozen}, %w: !w, %d: !d) -> !d {
  %p = mublaslt.matmul ins(%x, %v : !x, !w) outs(%d : !d) {transpose_b} -> !d
  %q = mublaslt.matmul ins(%x, %w : !x, !w) outs(%d : !d) {transpose_b} -> !d
  %r = arith.mulf %p, %q : !d
  return %r : !d
}

// -----

!x = tensor<16x4096xbf16>
!w = tensor<8192x4096xbf16>
!d = tensor<16x8192xbf16>

// CHECK-LABEL: @too_much_to_keep
// CHECK-NOT: tensor.concat
func.func @too_much_to_keep(%x: !x, %v: !w {mublaslt.frozen}, %w: !w {mublaslt.frozen}, %d: !d) -> !d {
  %p = mublaslt.matmul ins(%x, %v : !x, !w) outs(%d : !d) {transpose_b} -> !d
  %q = mublaslt.matmul ins(%x, %w : !x, !w) outs(%d : !d) {transpose_b} -> !d
  %r = arith.mulf %p, %q : !d
  return %r : !d
}

// -----

!t = tensor<8x8xf32>

// CHECK-LABEL: @other_operand
// CHECK-NOT: tensor.concat
func.func @other_operand(%x: tensor<16x8xf32>, %v: !t, %w: !t) -> !t {
  %a = tensor.extract_slice %x[0, 0] [8, 8] [1, 1] : tensor<16x8xf32> to !t
  %b = tensor.extract_slice %x[8, 0] [8, 8] [1, 1] : tensor<16x8xf32> to !t
  %p = mublaslt.matmul ins(%a, %v : !t, !t) outs(%v : !t) -> !t
  %q = mublaslt.matmul ins(%b, %w : !t, !t) outs(%v : !t) -> !t
  %r = arith.mulf %p, %q : !t
  return %r : !t
}

// CHECK-LABEL: @other_attributes
// CHECK-NOT: tensor.concat
func.func @other_attributes(%x: !t, %w: !t) -> !t {
  %0 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) -> !t
  %1 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) {alpha = 2.0} -> !t
  %2 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) {transpose_a} -> !t
  %3 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) {transpose_b} -> !t
  %4 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) {epilogue = #mublaslt.epilogue<relu>} -> !t
  %5 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) {permute_d = array<i64: 1, 0>} -> !t
  %6 = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) {fill_mode = #mublaslt.fill_mode<lower>} -> !t
  %7 = mublaslt.matmul ins(%x, %w : !t, !t) c(%x : !t) outs(%w : !t) -> !t
  return %x : !t
}

// CHECK-LABEL: @weights_from_a_sibling
// CHECK-NOT: tensor.concat
func.func @weights_from_a_sibling(%x: !t, %w: !t) -> !t {
  %p = mublaslt.matmul ins(%x, %w : !t, !t) outs(%w : !t) -> !t
  %t = linalg.transpose ins(%p : !t) outs(%w : !t) permutation = [1, 0]
  %q = mublaslt.matmul ins(%x, %t : !t, !t) outs(%w : !t) -> !t
  %r = arith.mulf %p, %q : !t
  return %r : !t
}

// CHECK-LABEL: @returned
// CHECK-NOT: tensor.concat
func.func @returned(%x: !t, %v: !t, %w: !t) -> (!t, tensor<64xf32>) {
  %p = mublaslt.matmul ins(%x, %v : !t, !t) outs(%v : !t) -> !t
  %q = mublaslt.matmul ins(%x, %w : !t, !t) outs(%v : !t) -> !t
  %r = arith.negf %p : !t
  %flat = tensor.collapse_shape %q [[0, 1]] : !t into tensor<64xf32>
  return %r, %flat : !t, tensor<64xf32>
}

// -----

!t = tensor<6x6xf32>

// CHECK-LABEL: @misaligned_parts
// CHECK-NOT: tensor.concat
func.func @misaligned_parts(%x: !t, %v: !t, %w: !t) -> !t {
  %p = mublaslt.matmul ins(%x, %v : !t, !t) outs(%v : !t) -> !t
  %q = mublaslt.matmul ins(%x, %w : !t, !t) outs(%v : !t) -> !t
  %r = arith.mulf %p, %q : !t
  return %r : !t
}

// -----

!x = tensor<?x8xf32>
!w = tensor<8x8xf32>

// CHECK-LABEL: @unknown_size_across_another_product
// CHECK-NOT: tensor.concat
func.func @unknown_size_across_another_product(%x: !x, %v: !w, %w: !w) -> !x {
  %p = mublaslt.matmul ins(%x, %v : !x, !w) outs(%x : !x) -> !x
  %o = mublaslt.matmul ins(%p, %v : !x, !w) outs(%x : !x) -> !x
  %q = mublaslt.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %r = arith.mulf %o, %q : !x
  return %r : !x
}

// -----

!x = tensor<65536x64xbf16>
!w = tensor<64x256xbf16>
!d = tensor<65536x256xbf16>

// CHECK-LABEL: @large_results
// CHECK-NOT: tensor.concat
func.func @large_results(%x: !x, %v: !w, %w: !w, %d: !d) -> !d {
  %p = mublaslt.matmul ins(%x, %v : !x, !w) outs(%d : !d) -> !d
  %q = mublaslt.matmul ins(%x, %w : !x, !w) outs(%d : !d) -> !d
  %r = arith.mulf %p, %q : !d
  return %r : !d
}
