// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>

// CHECK-LABEL: @relu_by_maximum(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<relu>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @relu_by_maximum(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = linalg.max ins(%zero, %p : !d, !d) outs(%zero : !d) -> !d
  return %r : !d
}

// CHECK-LABEL: @relu_by_select(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<relu>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @relu_by_select(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %t = arith.cmpf olt, %p, %zero : !d
  %r = arith.select %t, %zero, %p : tensor<5x11xi1>, !d
  return %r : !d
}

// CHECK-LABEL: @relu_of_the_negation(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: alpha = -1.0{{.*}}epilogue<relu>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @relu_of_the_negation(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %m = arith.minimumf %p, %zero : !d
  %r = arith.negf %m : !d
  return %r : !d
}

// CHECK-LABEL: @relu_then_a_positive_factor(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: alpha = 3.0{{.*}}epilogue<relu>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @relu_then_a_positive_factor(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %three = arith.constant dense<3.0> : !d
  %m = arith.maximumf %p, %zero : !d
  %r = arith.mulf %m, %three : !d
  return %r : !d
}

// CHECK-LABEL: @gelu_by_erf(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<gelu_erf>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @gelu_by_erf(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_erf}}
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

// CHECK-LABEL: @gelu_by_erfc(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<gelu_erf>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @gelu_by_erfc(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_erf}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<-1.41421354> : !d
  %two = arith.constant dense<2.0> : !d
  %z = arith.divf %p, %c : !d
  %e = math.erfc %z : !d
  %s = arith.mulf %e, %p : !d
  %r = arith.divf %s, %two : !d
  return %r : !d
}

// CHECK-LABEL: @gelu_distributed(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<gelu_erf>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @gelu_distributed(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_erf}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<1.41421354> : !d
  %half = arith.constant dense<0.5> : !d
  %h = arith.mulf %p, %half : !d
  %z = arith.mulf %h, %c : !d
  %e = math.erf %z : !d
  %r = math.fma %h, %e, %h : !d
  return %r : !d
}

// CHECK-LABEL: @gelu_with_a_folded_factor(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: alpha = 2.0{{.*}}epilogue<gelu_erf>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @gelu_with_a_folded_factor(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, gelu_erf}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<1.41421354> : !d
  %half = arith.constant dense<1.0> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r : !d
}

// CHECK-LABEL: @gelu_by_tanh(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<gelu_tanh>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @gelu_by_tanh(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_tanh}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.797884583> : !d
  %k = arith.constant dense<0.044715> : !d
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

// CHECK-LABEL: @gelu_by_sigmoid(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: epilogue<gelu_tanh>
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @gelu_by_sigmoid(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_tanh}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c1 = arith.constant dense<-1.59576912> : !d
  %c3 = arith.constant dense<-0.0713548163> : !d
  %one = arith.constant dense<1.0> : !d
  %x2 = arith.mulf %p, %p : !d
  %q = math.fma %x2, %c3, %c1 : !d
  %z = arith.mulf %q, %p : !d
  %e = math.exp %z : !d
  %s = arith.addf %e, %one : !d
  %r = arith.divf %p, %s : !d
  return %r : !d
}
