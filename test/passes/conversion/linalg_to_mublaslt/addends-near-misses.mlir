// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>

// CHECK-LABEL: @row_addend(
// CHECK-NOT: bias(
func.func @row_addend(%a: !a, %b: !b, %rows: tensor<5xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: addend_layout}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %rs = linalg.broadcast ins(%rows : tensor<5xf32>) outs(%zero : !d) dimensions = [1]
  %r = arith.addf %p, %rs : !d
  return %r : !d
}

// CHECK-LABEL: @two_matrices(
// CHECK: c(%arg2
// CHECK: arith.addf
func.func @two_matrices(%a: !a, %b: !b, %c: !d, %e: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed c; stopped at {{.*}}: too_many_addends}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %s = arith.addf %p, %c : !d
  %r = arith.addf %s, %e : !d
  return %r : !d
}

// CHECK-LABEL: @factor_for_each_element(
// CHECK: arith.mulf
func.func @factor_for_each_element(%a: !a, %b: !b, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: nonuniform_scale}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = arith.mulf %p, %c : !d
  return %r : !d
}

// An alpha of 0 would let the library skip the product, and its NaNs.
// CHECK-LABEL: @zero_factor(
// CHECK-NOT: alpha
func.func @zero_factor(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = arith.mulf %p, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @zero_times_c(
// CHECK: %[[Z:.*]] = arith.mulf
// CHECK: c(%[[Z]]
// CHECK-NOT: beta
func.func @zero_times_c(%a: !a, %b: !b, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed c}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %z = arith.mulf %c, %zero : !d
  %r = arith.addf %p, %z : !d
  return %r : !d
}

// CHECK-LABEL: @beta_known_at_run_time(
// CHECK-NOT: beta
func.func @beta_known_at_run_time(%a: !a, %b: !b, %c: !d, %factor: f32) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed c; stopped at {{.*}}: runtime_beta}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %fs = linalg.fill ins(%factor : f32) outs(%zero : !d) -> !d
  %s = arith.addf %p, %c : !d
  %r = arith.mulf %s, %fs : !d
  return %r : !d
}

// CHECK-LABEL: @rounding_by_a_large_constant(
// CHECK: arith.subf
func.func @rounding_by_a_large_constant(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed bias; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %large = arith.constant dense<12582912.0> : !d
  %s = arith.addf %p, %large : !d
  %r = arith.subf %s, %large : !d
  return %r : !d
}

// CHECK-LABEL: @returned_too(
// CHECK: arith.addf
func.func @returned_too(%a: !a, %b: !b, %c: !d) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at func.return {{.*}}: second_user}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = arith.addf %p, %c : !d
  return %p, %r : !d, !d
}

// CHECK-LABEL: @pre_activation_of_relu_returned(
// CHECK: arith.maximumf
func.func @pre_activation_of_relu_returned(%a: !a, %b: !b, %c: !d) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed c; stopped at func.return {{.*}}: second_user}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %s = arith.addf %p, %c : !d
  %r = arith.maximumf %s, %zero : !d
  return %s, %r : !d, !d
}

// CHECK-LABEL: @summed_by_rows(
// CHECK: linalg.reduce
func.func @summed_by_rows(%a: !a, %b: !b) -> tensor<5xf32> {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at linalg.reduce {{.*}}: feeds_reduction}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %start = arith.constant dense<0.0> : tensor<5xf32>
  %r = linalg.reduce { arith.addf } ins(%p : !d) outs(%start : tensor<5xf32>) dimensions = [1]
  return %r : tensor<5xf32>
}

// CHECK-LABEL: @unknown_user(
// CHECK: %[[D:.*]] = mublaslt.matmul
// CHECK: tensor.extract_slice %[[D]]
func.func @unknown_user(%a: !a, %b: !b) -> tensor<5x4xf32> {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed nothing}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = tensor.extract_slice %p[0, 0] [5, 4] [1, 1] : !d to tensor<5x4xf32>
  return %r : tensor<5x4xf32>
}

// A product with the reciprocal may fall just below an exact quotient.
// CHECK-LABEL: @truncated_quotient
// CHECK-NOT: alpha
// CHECK: arith.divf
func.func @truncated_quotient(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>) -> tensor<5x11xi32> {
  %zero = arith.constant dense<0.0> : tensor<5x11xf32>
  %divisor = arith.constant dense<41.0> : tensor<5x11xf32>
  // expected-remark-re @below {{absorbed nothing; stopped at arith.divf {{.*}}: exact_value}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>) outs(%zero : tensor<5x11xf32>) -> tensor<5x11xf32>
  %1 = arith.divf %0, %divisor : tensor<5x11xf32>
  %2 = arith.fptosi %1 : tensor<5x11xf32> to tensor<5x11xi32>
  return %2 : tensor<5x11xi32>
}
