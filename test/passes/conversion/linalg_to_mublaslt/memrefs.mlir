// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics | FileCheck %s

!a = memref<5x7xf32>
!b = memref<7x11xf32>
!d = memref<5x11xf32>
!n = memref<11xf32>

// CHECK-LABEL: @accumulates
// CHECK-NEXT: mublaslt.matmul ins(%arg0, %arg1 {{.*}} c(%arg2 {{.*}} outs(%arg2
func.func @accumulates(%a: !a, %b: !b, %c: !d) {
  // expected-remark @below {{absorbed c}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !d)
  return
}

// CHECK-LABEL: @through_temporaries
// CHECK-NOT: {{linalg.|memref.alloc}}
// CHECK: mublaslt.matmul ins(%arg0, %arg1 {{.*}} bias(%arg2 {{.*}} outs(%arg3 {{.*}} transpose_b
// CHECK-NEXT: return
func.func @through_temporaries(%a: !a, %w: memref<11x7xf32>, %bias: !n, %out: !d) {
  %c0 = arith.constant 0.0 : f32
  %b = memref.alloc() : !b
  %t = memref.alloc() : !d
  %zero = memref.alloc() : !d
  linalg.transpose ins(%w : memref<11x7xf32>) outs(%b : !b) permutation = [1, 0]
  linalg.broadcast ins(%bias : !n) outs(%t : !d) dimensions = [0]
  // expected-remark @below {{absorbed transpose_b, bias, relu}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%t : !d)
  linalg.fill ins(%c0 : f32) outs(%zero : !d)
  linalg.max ins(%t, %zero : !d, !d) outs(%out : !d)
  memref.dealloc %b : !b
  memref.dealloc %t : !d
  memref.dealloc %zero : !d
  return
}

// Near miss: the transpose holds what its source held before the fill.
// CHECK-LABEL: @source_overwritten
// CHECK: linalg.transpose
func.func @source_overwritten(%a: !a, %w: memref<11x7xf32>, %out: !d) {
  %c0 = arith.constant 0.0 : f32
  %b = memref.alloc() : !b
  linalg.transpose ins(%w : memref<11x7xf32>) outs(%b : !b) permutation = [1, 0]
  linalg.fill ins(%c0 : f32) outs(%w : memref<11x7xf32>)
  // expected-remark @below {{lowered, absorbed c}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%out : !d)
  memref.dealloc %b : !b
  return
}

// Near miss: the product has to be taken before its operand changes.
// CHECK-LABEL: @operand_overwritten
// CHECK: mublaslt.matmul
// CHECK: linalg.fill
// CHECK: linalg.negf
func.func @operand_overwritten(%a: !a, %b: !b, %out: !d) {
  %c0 = arith.constant 0.0 : f32
  // expected-remark @below {{lowered, absorbed c}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%out : !d)
  linalg.fill ins(%c0 : f32) outs(%a : !a)
  linalg.negf ins(%out : !d) outs(%out : !d)
  return
}

// Near miss: the caller sees the buffer in between.
// CHECK-LABEL: @visible_intermediate
// CHECK: linalg.negf
func.func @visible_intermediate(%a: !a, %b: !b, %t: !d, %out: !d) {
  // expected-remark @below {{second_user}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%t : !d)
  linalg.negf ins(%t : !d) outs(%out : !d)
  return
}

// CHECK-LABEL: @strided_vectors
// CHECK: mublaslt.matmul
// CHECK-NOT: linalg.
!column = memref<7xf32, strided<[11], offset: 2>>
!result = memref<5xf32, strided<[11], offset: 3>>
func.func @strided_vectors(%a: !a, %b: !b, %c: !d) {
  %x = memref.subview %b[0, 2] [7, 1] [1, 1] : !b to !column
  %y = memref.subview %c[0, 3] [5, 1] [1, 1] : !d to !result
  // expected-remark @below {{absorbed c}}
  linalg.matvec ins(%a, %x : !a, !column) outs(%y : !result)
  return
}

// CHECK-LABEL: @overwrites_an_operand
// CHECK: linalg.matmul
func.func private @overwrites_an_operand(%a: memref<5x5xf32>, %b: memref<5x5xf32>) {
  // expected-remark @below {{not lowered: aliased_buffers}}
  linalg.matmul ins(%a, %b : memref<5x5xf32>, memref<5x5xf32>) outs(%a : memref<5x5xf32>)
  return
}

// CHECK-LABEL: @tiled_layout
// CHECK: linalg.matmul
!tiled = memref<5x7xf32, affine_map<(m, k) -> (m floordiv 2, k, m mod 2)>>
func.func private @tiled_layout(%a: !tiled, %b: !b, %c: !d) {
  // expected-remark @below {{not lowered: unsupported_layout}}
  linalg.matmul ins(%a, %b : !tiled, !b) outs(%c : !d)
  return
}

// As bufferization leaves a layer: one temporary holds the broadcast bias, and then the sum.
// CHECK-LABEL: @bias_in_a_reused_buffer
// CHECK-NOT: {{linalg.|memref.alloc}}
// CHECK: mublaslt.matmul {{.*}} bias(%arg2 {{.*}} outs(%arg3
// CHECK-NEXT: return
func.func @bias_in_a_reused_buffer(%a: !a, %b: !b, %bias: !n, %out: !d) {
  %c0 = arith.constant 0.0 : f32
  %t = memref.alloc() : !d
  %u = memref.alloc() : !d
  %zero = memref.alloc() : !d
  linalg.fill ins(%c0 : f32) outs(%zero : !d)
  linalg.fill ins(%c0 : f32) outs(%t : !d)
  // expected-remark @below {{absorbed bias, relu}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%t : !d)
  linalg.broadcast ins(%bias : !n) outs(%u : !d) dimensions = [0]
  linalg.add ins(%t, %u : !d, !d) outs(%u : !d)
  linalg.max ins(%u, %zero : !d, !d) outs(%out : !d)
  memref.dealloc %zero : !d
  memref.dealloc %t : !d
  memref.dealloc %u : !d
  return
}

// CHECK-LABEL: @bias_copied
// CHECK-NOT: {{linalg.|memref.alloc|memref.copy}}
// CHECK: mublaslt.matmul {{.*}} bias(%arg2 {{.*}} outs(%arg3
// CHECK-NEXT: return
func.func @bias_copied(%a: !a, %b: !b, %bias: !n, %out: !d) {
  %t = memref.alloc() : !d
  linalg.broadcast ins(%bias : !n) outs(%t : !d) dimensions = [0]
  memref.copy %t, %out : !d to !d
  // expected-remark @below {{absorbed bias}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%out : !d)
  memref.dealloc %t : !d
  return
}

// Near miss: the vector has changed since it was broadcast.
// CHECK-LABEL: @bias_overwritten
// CHECK: linalg.broadcast
// CHECK-NOT: bias(
func.func @bias_overwritten(%a: !a, %b: !b, %bias: !n, %out: !d) {
  %c0 = arith.constant 0.0 : f32
  %u = memref.alloc() : !d
  linalg.fill ins(%c0 : f32) outs(%u : !d)
  linalg.broadcast ins(%bias : !n) outs(%u : !d) dimensions = [0]
  linalg.fill ins(%c0 : f32) outs(%bias : !n)
  linalg.fill ins(%c0 : f32) outs(%out : !d)
  // expected-remark @below {{lowered, absorbed c}}
  linalg.matmul ins(%a, %b : !a, !b) outs(%out : !d)
  linalg.add ins(%out, %u : !d, !d) outs(%out : !d)
  memref.dealloc %u : !d
  return
}
