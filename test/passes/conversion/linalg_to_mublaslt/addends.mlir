// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>
#same = affine_map<(m, n) -> (m, n)>
#columns = affine_map<(m, n) -> (n)>

// CHECK-LABEL: @bias_in_outs(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: bias(%arg2
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @bias_in_outs(%a: !a, %b: !b, %bias: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %init = linalg.broadcast ins(%bias : !n) outs(%zero : !d) dimensions = [0]
  // expected-remark @below {{absorbed bias}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%init : !d) -> !d
  return %p : !d
}

// CHECK-LABEL: @bias_by_elementwise(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: bias(%arg2
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @bias_by_elementwise(%a: !a, %b: !b, %bias: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed bias}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = linalg.elementwise kind=#linalg.elementwise_kind<add> indexing_maps = [#same, #columns, #same]
      ins(%p, %bias : !d, !n) outs(%zero : !d) -> !d
  return %r : !d
}

// CHECK-LABEL: @c_by_map(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: c(%arg2 {{.*}} {alpha = -1.0
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @c_by_map(%a: !a, %b: !b, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, c}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = linalg.map { arith.subf } ins(%c, %p : !d, !d) outs(%zero : !d)
  return %r : !d
}

// CHECK-LABEL: @scaled_c_and_bias(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: c(%arg2 {{.*}} bias(%arg3 {{.*}} {beta = 2.500000e-01
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @scaled_c_and_bias(%a: !a, %b: !b, %c: !d, %bias: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed beta, c, bias, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %beta = arith.constant dense<0.25> : !d
  %bs = linalg.broadcast ins(%bias : !n) outs(%zero : !d) dimensions = [0]
  %bc = arith.mulf %c, %beta : !d
  %t = arith.addf %p, %bc : !d
  %u = arith.addf %t, %bs : !d
  %r = arith.maximumf %u, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @factor_after_the_bias(
// CHECK: %[[BIAS:.*]] = linalg.generic {{.*}} ins(%arg2 : tensor<11xf32>)
// CHECK: arith.mulf
// CHECK: linalg.yield
// CHECK: bias(%[[BIAS]] {{.*}} {alpha = 5.000000e-01
func.func @factor_after_the_bias(%a: !a, %b: !b, %bias: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, bias}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %half = arith.constant dense<0.5> : !d
  %bs = linalg.broadcast ins(%bias : !n) outs(%zero : !d) dimensions = [0]
  %s = arith.addf %p, %bs : !d
  %r = arith.mulf %s, %half : !d
  return %r : !d
}

// CHECK-LABEL: @factor_known_at_run_time(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: alpha(%arg2 : f32)
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @factor_known_at_run_time(%a: !a, %b: !b, %factor: f32) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %fs = linalg.fill ins(%factor : f32) outs(%zero : !d) -> !d
  %r = arith.mulf %p, %fs : !d
  return %r : !d
}

// CHECK-LABEL: @scaled_columns(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: alpha(%arg2 : tensor<11xf32>) {{.*}} {alpha_vector}
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @scaled_columns(%a: !a, %b: !b, %factors: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %fs = linalg.broadcast ins(%factors : !n) outs(%zero : !d) dimensions = [0]
  %r = arith.mulf %p, %fs : !d
  return %r : !d
}

// CHECK-LABEL: @scaled_rows(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: scale_a(%arg2 : tensor<5xf32>)
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @scaled_rows(%a: !a, %b: !b, %factors: tensor<5xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed scale_a}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %fs = linalg.broadcast ins(%factors : tensor<5xf32>) outs(%zero : !d) dimensions = [1]
  %r = arith.mulf %p, %fs : !d
  return %r : !d
}

// CHECK-LABEL: @row_addend_under_relu(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: c(%{{.*}} : tensor<5x1xf32>)
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @row_addend_under_relu(%a: !a, %b: !b, %rows: tensor<5xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed c, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %rs = linalg.broadcast ins(%rows : tensor<5xf32>) outs(%zero : !d) dimensions = [1]
  %s = arith.addf %p, %rs : !d
  %r = arith.maximumf %s, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @sum_of_products(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: %[[Q:.*]] = mublaslt.matmul ins(%arg2, %arg3
// CHECK: mublaslt.matmul ins(%arg0, %arg1 {{.*}} c(%[[Q]] : {{.*}} outs(%[[Q]] :
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @sum_of_products(%a: !a, %b: !b, %x: !a, %y: !b, %bias: !n) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed c, bias, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  // expected-remark @below {{absorbed nothing}}
  %q = linalg.matmul ins(%x, %y : !a, !b) outs(%zero : !d) -> !d
  %bs = linalg.broadcast ins(%bias : !n) outs(%zero : !d) dimensions = [0]
  %s = arith.addf %p, %q : !d
  %t = arith.addf %s, %bs : !d
  %r = arith.maximumf %t, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @across_an_unrelated_shape(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: c(%{{.*}} : tensor<5x11xf32>)
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
func.func @across_an_unrelated_shape(%a: !a, %b: !b, %c: tensor<11x5xf32>) -> tensor<11x5xf32> {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed c, relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %shape = arith.constant dense<[11, 5]> : tensor<2xi64>
  %t = tensor.reshape %p(%shape) : (!d, tensor<2xi64>) -> tensor<11x5xf32>
  %s = arith.addf %t, %c : tensor<11x5xf32>
  %low = arith.constant dense<0.0> : tensor<11x5xf32>
  %r = arith.maximumf %s, %low : tensor<11x5xf32>
  return %r : tensor<11x5xf32>
}

// CHECK-LABEL: @partly_absorbed(
// CHECK-NOT: {{linalg[.]|math[.]|arith[.][a-z]+f }}
// CHECK: %[[D:.*]] = mublaslt.matmul
// CHECK: linalg.generic {{.*}} ins(%[[D]], %arg2 :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.sin
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: linalg.yield
func.func @partly_absorbed(%a: !a, %b: !b, %bias: !n, %c: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed c, bias; stopped at linalg.generic {{.*}}: unknown_epilogue (math.sin)}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = linalg.generic {indexing_maps = [#same, #columns, #same, #same],
      iterator_types = ["parallel", "parallel"]} ins(%p, %bias, %c : !d, !n, !d) outs(%zero : !d) {
  ^bb0(%x: f32, %y: f32, %z: f32, %out: f32):
    %0 = arith.addf %x, %y : f32
    %1 = arith.addf %0, %z : f32
    %2 = math.sin %1 : f32
    %3 = arith.mulf %2, %y : f32
    linalg.yield %3 : f32
  } -> !d
  return %r : !d
}
