// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>

// CHECK-LABEL: @custom_maps
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%arg0, %arg1 : {{.*}} {transpose_a, transpose_b}
// CHECK-NOT: linalg.
func.func @custom_maps(%a: tensor<7x5xf32>, %b: tensor<11x7xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed transpose_a, transpose_b}}
  %0 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<7x5xf32>, tensor<11x7xf32>) outs(%zero : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @transposed_result
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%arg1, %arg0 : {{.*}} {transpose_a, transpose_b} -> tensor<11x5xf32>
// CHECK-NOT: linalg.
func.func @transposed_result(%a: !a, %b: !b) -> tensor<11x5xf32> {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed transpose_a, transpose_b, permute_d}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %e = tensor.empty() : tensor<11x5xf32>
  %1 = linalg.transpose ins(%0 : !d) outs(%e : tensor<11x5xf32>) permutation = [1, 0]
  return %1 : tensor<11x5xf32>
}

// CHECK-LABEL: @matvec_with_bias
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%{{.*}}, %arg0 : tensor<1x7xf32>, tensor<5x7xf32>) bias(%arg2
// CHECK-NOT: linalg.
func.func @matvec_with_bias(%a: !a, %x: tensor<7xf32>, %bias: tensor<5xf32>) -> tensor<5xf32> {
  %zero = arith.constant dense<0.0> : tensor<5xf32>
  // expected-remark @below {{absorbed transpose_b, bias}}
  %0 = linalg.matvec ins(%a, %x : !a, tensor<7xf32>) outs(%zero : tensor<5xf32>) -> tensor<5xf32>
  %1 = arith.addf %0, %bias : tensor<5xf32>
  return %1 : tensor<5xf32>
}

// CHECK-LABEL: @dot
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul {{.*}} -> tensor<1x1xf32>
// CHECK-NOT: linalg.
func.func @dot(%x: tensor<7xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  // expected-remark @below {{lowered}}
  %0 = linalg.dot ins(%x, %x : tensor<7xf32>, tensor<7xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @batch_matvec
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%arg0, %{{.*}} : tensor<3x5x7xf32>, tensor<3x7x1xf32>)
// CHECK-NOT: linalg.
func.func @batch_matvec(%a: tensor<3x5x7xf32>, %x: tensor<3x7xf32>) -> tensor<3x5xf32> {
  %zero = arith.constant dense<0.0> : tensor<3x5xf32>
  // expected-remark @below {{lowered}}
  %0 = linalg.batch_matvec ins(%a, %x : tensor<3x5x7xf32>, tensor<3x7xf32>)
      outs(%zero : tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// The batch and K of A are not adjacent, so A alone is copied.
// CHECK-LABEL: @batch_reduce
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<3x5x7xf32>) outs(%{{.*}} : tensor<5x3x7xf32>)
// CHECK: linalg.yield
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x21xf32>, tensor<21x11xf32>) c(%arg2
func.func @batch_reduce(%a: tensor<3x5x7xf32>, %b: tensor<3x7x11xf32>, %c: !d) -> !d {
  // expected-remark @below {{absorbed c}}
  %0 = linalg.batch_reduce_matmul ins(%a, %b : tensor<3x5x7xf32>, tensor<3x7x11xf32>)
      outs(%c : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @two_of_each_axis
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<6x20xf32>, tensor<20x42xf32>)
// CHECK-NOT: linalg.
func.func @two_of_each_axis(%a: tensor<2x3x4x5xf32>, %b: tensor<4x5x6x7xf32>) -> tensor<2x3x6x7xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x3x6x7xf32>
  // expected-remark @below {{lowered}}
  %0 = linalg.contract indexing_maps = [affine_map<(k, a, b, l, c, d) -> (a, b, k, l)>,
      affine_map<(k, a, b, l, c, d) -> (k, l, c, d)>, affine_map<(k, a, b, l, c, d) -> (a, b, c, d)>]
      ins(%a, %b : tensor<2x3x4x5xf32>, tensor<4x5x6x7xf32>)
      outs(%zero : tensor<2x3x6x7xf32>) -> tensor<2x3x6x7xf32>
  return %0 : tensor<2x3x6x7xf32>
}

// CHECK-LABEL: @broadcast_weight
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%{{.*}}, %arg1 : tensor<15x7xf32>, tensor<7x11xf32>)
// CHECK-NOT: linalg.
func.func @broadcast_weight(%x: tensor<3x5x7xf32>, %w: !b) -> tensor<3x5x11xf32> {
  %e = tensor.empty() : tensor<3x7x11xf32>
  %ws = linalg.broadcast ins(%w : !b) outs(%e : tensor<3x7x11xf32>) dimensions = [0]
  %zero = arith.constant dense<0.0> : tensor<3x5x11xf32>
  // expected-remark @below {{lowered}}
  %0 = linalg.batch_matmul ins(%x, %ws : tensor<3x5x7xf32>, tensor<3x7x11xf32>)
      outs(%zero : tensor<3x5x11xf32>) -> tensor<3x5x11xf32>
  return %0 : tensor<3x5x11xf32>
}

// Near miss: a broadcast along K takes part in the sum, so it stays.
// CHECK-LABEL: @broadcast_along_k
// CHECK: %[[B:.*]] = linalg.broadcast
// CHECK: mublaslt.matmul ins(%arg0, %[[B]]
func.func @broadcast_along_k(%a: !a, %v: tensor<11xf32>) -> !d {
  %e = tensor.empty() : !b
  %b = linalg.broadcast ins(%v : tensor<11xf32>) outs(%e : !b) dimensions = [0]
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed nothing}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @attention_heads
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%arg0, %arg1 : {{.*}} {alpha = 5.000000e-01 : f64, permute_b = array<i64: 0, 2, 1, 3>, permute_d = array<i64: 0, 2, 1, 3>} -> tensor<2x5x3x8xf32>
// CHECK-NOT: linalg.
func.func @attention_heads(%p: tensor<2x3x5x7xf32>, %v: tensor<2x7x3x8xf32>) -> tensor<2x5x3x8xf32> {
  %e = tensor.empty() : tensor<2x3x7x8xf32>
  %vt = linalg.transpose ins(%v : tensor<2x7x3x8xf32>) outs(%e : tensor<2x3x7x8xf32>)
      permutation = [0, 2, 1, 3]
  %half = arith.constant dense<0.5> : tensor<2x3x7x8xf32>
  %vs = arith.mulf %vt, %half : tensor<2x3x7x8xf32>
  %a = tensor.collapse_shape %p [[0, 1], [2], [3]] : tensor<2x3x5x7xf32> into tensor<6x5x7xf32>
  %b = tensor.collapse_shape %vs [[0, 1], [2], [3]] : tensor<2x3x7x8xf32> into tensor<6x7x8xf32>
  %zero = arith.constant dense<0.0> : tensor<6x5x8xf32>
  // expected-remark @below {{absorbed alpha, permute_d}}
  %0 = linalg.batch_matmul ins(%a, %b : tensor<6x5x7xf32>, tensor<6x7x8xf32>)
      outs(%zero : tensor<6x5x8xf32>) -> tensor<6x5x8xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2], [3]] output_shape [2, 3, 5, 8]
      : tensor<6x5x8xf32> into tensor<2x3x5x8xf32>
  %f = tensor.empty() : tensor<2x5x3x8xf32>
  %2 = linalg.transpose ins(%1 : tensor<2x3x5x8xf32>) outs(%f : tensor<2x5x3x8xf32>)
      permutation = [0, 2, 1, 3]
  return %2 : tensor<2x5x3x8xf32>
}

// CHECK-LABEL: @gram_and_square
// CHECK-NOT: linalg.
// CHECK: %[[G:.*]] = mublaslt.matmul ins(%arg0, %arg0 : {{.*}} {transpose_b}
// CHECK: mublaslt.matmul ins(%[[G]], %[[G]] :
// CHECK-NOT: linalg.
func.func @gram_and_square(%a: tensor<5x5xf32>) -> tensor<5x5xf32> {
  %zero = arith.constant dense<0.0> : tensor<5x5xf32>
  %t = linalg.transpose ins(%a : tensor<5x5xf32>) outs(%zero : tensor<5x5xf32>) permutation = [1, 0]
  // expected-remark @below {{absorbed transpose_b}}
  %0 = linalg.matmul ins(%a, %t : tensor<5x5xf32>, tensor<5x5xf32>)
      outs(%zero : tensor<5x5xf32>) -> tensor<5x5xf32>
  // expected-remark @below {{absorbed nothing}}
  %1 = linalg.matmul ins(%0, %0 : tensor<5x5xf32>, tensor<5x5xf32>)
      outs(%zero : tensor<5x5xf32>) -> tensor<5x5xf32>
  return %1 : tensor<5x5xf32>
}

// CHECK-LABEL: @accumulated_in_a_loop
// CHECK-NOT: linalg.
// CHECK: scf.for {{.*}} iter_args(%[[SUM:.*]] = %arg2)
// CHECK: mublaslt.matmul {{.*}} c(%[[SUM]] : tensor<5x11xf32>) outs(%[[SUM]] :
// CHECK-NOT: linalg.
func.func @accumulated_in_a_loop(%a: tensor<5x21xf32>, %b: tensor<21x11xf32>, %c: !d) -> !d {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : index
  %c21 = arith.constant 21 : index
  %0 = scf.for %k = %c0 to %c21 step %c7 iter_args(%sum = %c) -> !d {
    %x = tensor.extract_slice %a[0, %k] [5, 7] [1, 1] : tensor<5x21xf32> to !a
    %y = tensor.extract_slice %b[%k, 0] [7, 11] [1, 1] : tensor<21x11xf32> to !b
    // expected-remark @below {{absorbed c}}
    %1 = linalg.matmul ins(%x, %y : !a, !b) outs(%sum : !d) -> !d
    scf.yield %1 : !d
  }
  return %0 : !d
}

!z = tensor<4x4xcomplex<f32>>

// The library conjugates only what it transposes, so the second operand is conjugated beforehand.
// CHECK-LABEL: @conjugates
// CHECK: linalg.generic
// CHECK: complex.conj
// CHECK: linalg.yield
// CHECK: mublaslt.matmul ins(%arg0, {{.*}} {conjugate_a, transpose_a}
func.func @conjugates(%a: !z, %b: !z) -> !z {
  %e = tensor.empty() : !z
  %t = linalg.transpose ins(%a : !z) outs(%e : !z) permutation = [1, 0]
  %ah = linalg.map { complex.conj } ins(%t : !z) outs(%e : !z)
  %bc = linalg.map { complex.conj } ins(%b : !z) outs(%e : !z)
  %c0 = complex.constant [0.0 : f32, 0.0 : f32] : complex<f32>
  %zero = linalg.fill ins(%c0 : complex<f32>) outs(%e : !z) -> !z
  // expected-remark @below {{absorbed transpose_a, conjugate_a}}
  %0 = linalg.matmul ins(%ah, %bc : !z, !z) outs(%zero : !z) -> !z
  return %0 : !z
}

// Near misses: a maximum of products and a sum of sums are no contractions, and get no record.
// CHECK-LABEL: @not_contractions
// CHECK-COUNT-2: linalg.generic
// CHECK-NOT: mublaslt.
#matmul = {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
    affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}
func.func @not_contractions(%a: !a, %b: !b, %c: !d) -> !d {
  %0 = linalg.generic #matmul ins(%a, %b : !a, !b) outs(%c : !d) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %p = arith.mulf %x, %y : f32
    %s = arith.maximumf %sum, %p : f32
    linalg.yield %s : f32
  } -> !d
  %1 = linalg.generic #matmul ins(%a, %b : !a, !b) outs(%0 : !d) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %p = arith.addf %x, %y : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  } -> !d
  return %1 : !d
}

// A diagonal is summed over a loop that no other operand has.
// CHECK-LABEL: func.func @own_diagonal
// CHECK: mublaslt.matmul
func.func @own_diagonal(%a: tensor<3x6x3x3xf32>, %b: tensor<6x5xf32>, %c: tensor<3x5xf32>) -> tensor<3x5xf32> {
  // expected-remark @below {{lowered, absorbed c}}
  %r = linalg.generic {
    indexing_maps = [affine_map<(i, j, k, l) -> (i, k, l, l)>, affine_map<(i, j, k, l) -> (k, j)>, affine_map<(i, j, k, l) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction", "reduction"]
  } ins(%a, %b : tensor<3x6x3x3xf32>, tensor<6x5xf32>) outs(%c : tensor<3x5xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<3x5xf32>
  return %r : tensor<3x5xf32>
}
