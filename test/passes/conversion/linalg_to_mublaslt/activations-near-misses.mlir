// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>

// CHECK-LABEL: @relu_that_drops_nan(
// CHECK-NOT: epilogue
func.func @relu_that_drops_nan(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: relu_drops_nan}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = arith.maxnumf %p, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @select_that_drops_nan(
// CHECK-NOT: epilogue
func.func @select_that_drops_nan(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: relu_drops_nan}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %t = arith.cmpf ogt, %p, %zero : !d
  %r = arith.select %t, %p, %zero : tensor<5x11xi1>, !d
  return %r : !d
}

// CHECK-LABEL: @maximum_with_another_number(
// CHECK-NOT: epilogue
func.func @maximum_with_another_number(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %tiny = arith.constant dense<1.0e-6> : !d
  %r = arith.maximumf %p, %tiny : !d
  return %r : !d
}

// CHECK-LABEL: @minimum_with_zero(
// CHECK-NOT: epilogue
func.func @minimum_with_zero(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = arith.minimumf %p, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @leaky_relu(
// CHECK-NOT: epilogue
func.func @leaky_relu(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %slope = arith.constant dense<0.01> : !d
  %t = arith.cmpf ugt, %p, %zero : !d
  %s = arith.mulf %p, %slope : !d
  %r = arith.select %t, %p, %s : tensor<5x11xi1>, !d
  return %r : !d
}

// CHECK-LABEL: @threshold(
// CHECK-NOT: epilogue
func.func @threshold(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %one = arith.constant dense<1.0> : !d
  %t = arith.cmpf ugt, %p, %one : !d
  %r = arith.select %t, %p, %zero : tensor<5x11xi1>, !d
  return %r : !d
}

// CHECK-LABEL: @relu_then_a_negative_factor(
// CHECK-NOT: alpha
func.func @relu_then_a_negative_factor(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed relu; stopped at {{.*}}: after_activation}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %m = arith.maximumf %p, %zero : !d
  %minus = arith.constant dense<-1.0> : !d
  %r = arith.mulf %m, %minus : !d
  return %r : !d
}

// CHECK-LABEL: @relu_then_an_addend(
// CHECK-NOT: c(%
func.func @relu_then_an_addend(%a: !a, %b: !b, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed relu; stopped at {{.*}}: after_activation}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %m = arith.maximumf %p, %zero : !d
  %r = arith.addf %m, %c : !d
  return %r : !d
}

// CHECK-LABEL: @erf_with_a_wrong_constant(
// CHECK-NOT: epilogue
func.func @erf_with_a_wrong_constant(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r : !d
}

// CHECK-LABEL: @twice_gelu(
// CHECK-NOT: epilogue
func.func @twice_gelu(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<1.0> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r : !d
}

// CHECK-LABEL: @tanh_with_a_wrong_cubic(
// CHECK-NOT: epilogue
func.func @tanh_with_a_wrong_cubic(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.797884583> : !d
  %k = arith.constant dense<0.0447> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %x2 = arith.mulf %p, %p : !d
  %x3 = arith.mulf %x2, %p : !d
  %kx3 = arith.mulf %x3, %k : !d
  %u = arith.addf %p, %kx3 : !d
  %z = arith.mulf %u, %c : !d
  %t = math.tanh %z : !d
  %s = arith.addf %t, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r : !d
}

// CHECK-LABEL: @quick_gelu(
// CHECK-NOT: epilogue
func.func @quick_gelu(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<-1.702> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.exp %z : !d
  %s = arith.addf %e, %one : !d
  %r = arith.divf %p, %s : !d
  return %r : !d
}

// Equal to GELU wherever one would sample it. GELU itself may fuse, and the select must stay.
// CHECK-LABEL: @gelu_but_for_large_inputs(
// CHECK: arith.select
func.func @gelu_but_for_large_inputs(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed gelu_erf, aux; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  %limit = arith.constant dense<1000.0> : !d
  %t = arith.cmpf ogt, %p, %limit : !d
  %q = arith.select %t, %limit, %r : tensor<5x11xi1>, !d
  return %q : !d
}

// CHECK-LABEL: @gelu_of_two_different_values(
// CHECK-NOT: epilogue
func.func @gelu_of_two_different_values(%a: !a, %b: !b, %other: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %other, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %t = math.erf %p : !d
  %h = arith.mulf %t, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r : !d
}

// At infinity 2x - x is NaN, and x is not.
// CHECK-LABEL: @cancellation(
// CHECK: arith.subf
func.func @cancellation(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %two = arith.constant dense<2.0> : !d
  %t = arith.mulf %p, %two : !d
  %r = arith.subf %t, %p : !d
  return %r : !d
}
