// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt="remarks numerics=strict" -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>
!narrow = tensor<5x11xbf16>

// CHECK-LABEL: @exact_steps(
// CHECK: epilogue<bias, relu>
func.func @exact_steps(%a: !a, %b: !b, %c: !d, %bias: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, c, bias, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c3 = arith.constant dense<0.3> : !d
  %bs = linalg.broadcast ins(%bias : !n) outs(%zero : !d) dimensions = [0]
  %s = arith.mulf %p, %c3 : !d
  %t = arith.addf %s, %c : !d
  %u = arith.addf %t, %bs : !d
  %r = arith.maximumf %u, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @factor_after_an_addend(
// CHECK: arith.mulf
func.func @factor_after_an_addend(%a: !a, %b: !b, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed c; stopped at {{.*}}: strict_numerics}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c3 = arith.constant dense<0.3> : !d
  %s = arith.addf %p, %c : !d
  %r = arith.mulf %s, %c3 : !d
  return %r : !d
}

// CHECK-LABEL: @division(
// CHECK: arith.divf
func.func @division(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: strict_numerics}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %three = arith.constant dense<3.0> : !d
  %r = arith.divf %p, %three : !d
  return %r : !d
}

// CHECK-LABEL: @gelu(
// CHECK: math.erf
func.func @gelu(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: strict_numerics}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r : !d
}

// CHECK-LABEL: @rounding_in_between(
// CHECK: arith.addf
func.func @rounding_in_between(%a: tensor<5x7xbf16>, %b: tensor<7x11xbf16>, %c: !narrow) -> !narrow {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed cast_d; stopped at {{.*}}: strict_numerics}}
  %p = linalg.matmul ins(%a, %b : tensor<5x7xbf16>, tensor<7x11xbf16>) outs(%zero : !d) -> !d
  %t = arith.truncf %p : !d to !narrow
  %r = arith.addf %t, %c : !narrow
  return %r : !narrow
}
