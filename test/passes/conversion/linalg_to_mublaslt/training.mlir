// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>

// CHECK-LABEL: @gelu_aux(
// CHECK: %[[R:.*]]:2 = mublaslt.matmul {{.*}}epilogue<gelu_erf, aux>
// CHECK-NEXT: return %[[R]]#0, %[[R]]#1
func.func @gelu_aux(%a: !a, %b: !b) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_erf, aux}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r, %p : !d, !d
}

// Near miss: aux holds the pre-activation, and no other part of GELU.
// CHECK-LABEL: @gelu_part_returned(
// CHECK-NOT: epilogue
func.func @gelu_part_returned(%a: !a, %b: !b) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at func.return {{.*}}: second_user}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %z = arith.mulf %p, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %h = arith.mulf %p, %half : !d
  %r = arith.mulf %h, %s : !d
  return %r, %s : !d, !d
}

// CHECK-LABEL: @dgelu_and_bias_grad(
// CHECK-NOT: math.
// CHECK: aux_in(%arg2 {{.*}}epilogue<dgelu_erf, bias_grad>
// CHECK-NEXT: return
func.func @dgelu_and_bias_grad(%a: !a, %b: !b, %x: !d) -> (!d, !n) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed dgelu, bias_grad}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %minus_half = arith.constant dense<-0.5> : !d
  %density = arith.constant dense<0.398942292> : !d
  %z = arith.mulf %x, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %cdf = arith.mulf %s, %half : !d
  %x2 = arith.mulf %x, %x : !d
  %q = arith.mulf %x2, %minus_half : !d
  %ex = math.exp %q : !d
  %pdf = arith.mulf %ex, %density : !d
  %slope = math.fma %x, %pdf, %cdf : !d
  %r = arith.mulf %p, %slope : !d
  %start = arith.constant dense<0.0> : !n
  %sums = linalg.reduce { arith.addf } ins(%r : !d) outs(%start : !n) dimensions = [0]
  return %r, %sums : !d, !n
}

// CHECK-LABEL: @not_the_derivative(
// CHECK-NOT: epilogue
func.func @not_the_derivative(%a: !a, %b: !b, %x: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: nonuniform_scale}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  %one = arith.constant dense<1.0> : !d
  %minus_half = arith.constant dense<-0.5> : !d
  %density = arith.constant dense<0.4> : !d
  %z = arith.mulf %x, %c : !d
  %e = math.erf %z : !d
  %s = arith.addf %e, %one : !d
  %cdf = arith.mulf %s, %half : !d
  %x2 = arith.mulf %x, %x : !d
  %q = arith.mulf %x2, %minus_half : !d
  %ex = math.exp %q : !d
  %pdf = arith.mulf %ex, %density : !d
  %slope = math.fma %x, %pdf, %cdf : !d
  %r = arith.mulf %p, %slope : !d
  return %r : !d
}

// CHECK-LABEL: @drelu_from_the_result(
// CHECK: %[[F:.*]]:2 = mublaslt.matmul {{.*}} aux(%{{.*}} : tensor<5x16xi8>)
// CHECK: aux_in(%[[F]]#1 {{.*}}epilogue<drelu>
// CHECK-NEXT: return
func.func @drelu_from_the_result(%a: !a, %b: !b, %dy: !a, %w: !b) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu, aux}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %y = arith.maximumf %p, %zero : !d
  // expected-remark @below {{absorbed drelu}}
  %g = linalg.matmul ins(%dy, %w : !a, !b) outs(%zero : !d) -> !d
  %off = arith.cmpf ole, %y, %zero : !d
  %r = arith.select %off, %zero, %g : tensor<5x11xi1>, !d
  return %y, %r : !d, !d
}

// CHECK-LABEL: @drelu_from_the_pre_activation(
// CHECK-NOT: arith.cmpf
// CHECK: epilogue<relu, aux>
// CHECK: epilogue<drelu>
// CHECK-NEXT: return
func.func @drelu_from_the_pre_activation(%a: !a, %b: !b, %dy: !a, %w: !b) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu, aux}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %on = arith.cmpf ugt, %p, %zero : !d
  %y = arith.maximumf %p, %zero : !d
  // expected-remark @below {{absorbed drelu}}
  %g = linalg.matmul ins(%dy, %w : !a, !b) outs(%zero : !d) -> !d
  %r = arith.select %on, %g, %zero : tensor<5x11xi1>, !d
  return %y, %r : !d, !d
}

// Near miss: ReLU's result is never below zero, so this passes every gradient.
// CHECK-LABEL: @gradient_that_passes_at_zero(
// CHECK-NOT: drelu
func.func @gradient_that_passes_at_zero(%a: !a, %b: !b, %dy: !a, %w: !b) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{absorbed relu; stopped at {{.*}}: unknown_epilogue}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %y = arith.maximumf %p, %zero : !d
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: unknown_epilogue}}
  %g = linalg.matmul ins(%dy, %w : !a, !b) outs(%zero : !d) -> !d
  %on = arith.cmpf oge, %y, %zero : !d
  %r = arith.select %on, %g, %zero : tensor<5x11xi1>, !d
  return %y, %r : !d, !d
}

// CHECK-LABEL: @drelu_without_its_forward_call(
// CHECK: %[[MASK:.*]] = linalg.generic
// CHECK: aux_in(%[[MASK]] : tensor<5x16xi8>) {{.*}}epilogue<drelu>
func.func @drelu_without_its_forward_call(%a: !a, %b: !b, %y: !d) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed drelu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %on = arith.cmpf ogt, %y, %zero : !d
  %r = arith.select %on, %p, %zero : tensor<5x11xi1>, !d
  return %r : !d
}

// CHECK-LABEL: @drelu_of_a_product_with_its_own_forward_result(
// CHECK: %[[F:.*]]:2 = mublaslt.matmul
// CHECK: mublaslt.matmul ins(%[[F]]#0, {{.*}} aux_in(%[[F]]#1
func.func @drelu_of_a_product_with_its_own_forward_result(%a: !a, %b: !b, %w: tensor<11x11xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu, aux}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %y = arith.maximumf %p, %zero : !d
  // expected-remark @below {{absorbed drelu}}
  %g = linalg.matmul ins(%y, %w : !d, tensor<11x11xf32>) outs(%zero : !d) -> !d
  %on = arith.cmpf ugt, %y, %zero : !d
  %r = arith.select %on, %g, %zero : tensor<5x11xi1>, !d
  return %r : !d
}

// Near miss: this gradient is 0 for NaN, where the forward call's mask is set.
// CHECK-LABEL: @drelu_that_stops_at_nan(
// CHECK: epilogue<relu>
// CHECK: arith.cmpf ogt
// CHECK: epilogue<drelu>
func.func @drelu_that_stops_at_nan(%a: !a, %b: !b, %dy: !a, %w: !b) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %on = arith.cmpf ogt, %p, %zero : !d
  %y = arith.maximumf %p, %zero : !d
  // expected-remark @below {{absorbed drelu}}
  %g = linalg.matmul ins(%dy, %w : !a, !b) outs(%zero : !d) -> !d
  %r = arith.select %on, %g, %zero : tensor<5x11xi1>, !d
  return %y, %r : !d, !d
}

// CHECK-LABEL: @saved_value_transposed(
// CHECK-NOT: epilogue
func.func @saved_value_transposed(%a: !a, %b: !b, %yt: tensor<11x5xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{saved_value}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %y = linalg.transpose ins(%yt : tensor<11x5xf32>) outs(%zero : !d) permutation = [1, 0]
  %on = arith.cmpf ogt, %y, %zero : !d
  %r = arith.select %on, %p, %zero : tensor<5x11xi1>, !d
  return %r : !d
}

// CHECK-LABEL: @bias_grad_in_the_weight_gradient(
// CHECK: %[[R:.*]]:2 = mublaslt.matmul {{.*}}epilogue<bias_grad_b>
// CHECK-NEXT: arith.negf %[[R]]#1
func.func @bias_grad_in_the_weight_gradient(%x: !a, %dy: !d) -> (!b, !n) {
  %start = arith.constant dense<0.0> : !n
  %sums = linalg.reduce { arith.addf } ins(%dy : !d) outs(%start : !n) dimensions = [0]
  %db = arith.negf %sums : !n
  %e = tensor.empty() : tensor<7x5xf32>
  %xt = linalg.transpose ins(%x : !a) outs(%e : tensor<7x5xf32>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : !b
  // expected-remark @below {{absorbed transpose_a, bias_grad}}
  %dw = linalg.matmul ins(%xt, %dy : tensor<7x5xf32>, !d) outs(%zero : !b) -> !b
  return %dw, %db : !b, !n
}

// CHECK-LABEL: @sum_that_starts_at_one(
// CHECK: linalg.reduce
// CHECK-NOT: bias_grad
func.func @sum_that_starts_at_one(%x: !a, %dy: !d) -> (!b, !n) {
  %start = arith.constant dense<1.0> : !n
  %sums = linalg.reduce { arith.addf } ins(%dy : !d) outs(%start : !n) dimensions = [0]
  %db = arith.negf %sums : !n
  %e = tensor.empty() : tensor<7x5xf32>
  %xt = linalg.transpose ins(%x : !a) outs(%e : tensor<7x5xf32>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : !b
  // expected-remark @below {{absorbed transpose_a}}
  %dw = linalg.matmul ins(%xt, %dy : tensor<7x5xf32>, !d) outs(%zero : !b) -> !b
  return %dw, %db : !b, !n
}

// CHECK-LABEL: @mask_of_whole_words(
// CHECK-NOT: tensor.extract
// CHECK: aux_in(%{{.*}} : tensor<5x32xi8>)
!wide = tensor<5x256xf32>
func.func @mask_of_whole_words(%a: !a, %b: tensor<7x256xf32>, %y: !wide) -> !wide {
  %zero = arith.constant dense<0.0> : !wide
  // expected-remark @below {{absorbed drelu}}
  %p = linalg.matmul ins(%a, %b : !a, tensor<7x256xf32>) outs(%zero : !wide) -> !wide
  %on = arith.cmpf ogt, %y, %zero : !wide
  %r = arith.select %on, %p, %zero : tensor<5x256xi1>, !wide
  return %r : !wide
}
