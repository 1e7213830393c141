// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt="remarks numerics=fast target=cuda" -verify-diagnostics \
// RUN:   | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>

// CHECK-LABEL: @other_gelu(
// CHECK: compute<f32_fast_tf32>, epilogue = #mublaslt.epilogue<gelu_tanh>
func.func @other_gelu(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed gelu_erf; GELU's tanh form runs in place of the erf form}}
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

// CHECK-LABEL: @relu_that_drops_nan(
// CHECK: epilogue<relu>
func.func @relu_that_drops_nan(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed relu}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %r = arith.maxnumf %p, %zero : !d
  return %r : !d
}

// CHECK-LABEL: @beta_known_at_run_time(
// CHECK: alpha(%arg3 : f32) beta(%arg3 : f32)
func.func @beta_known_at_run_time(%a: !a, %b: !b, %c: !d, %factor: f32) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha, beta, c}}
  %p = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %fs = linalg.fill ins(%factor : f32) outs(%zero : !d) -> !d
  %s = arith.addf %p, %c : !d
  %r = arith.mulf %s, %fs : !d
  return %r : !d
}

// CHECK-LABEL: @attention_weights(
// CHECK: mublaslt.matmul ins(%{{.*}}, %arg1 : tensor<5x7xbf16>, tensor<7x11xbf16>)
func.func @attention_weights(%p: !a, %v: tensor<7x11xbf16>) -> tensor<5x11xbf16> {
  %zero = arith.constant dense<0.0> : !d
  %w = arith.extf %v : tensor<7x11xbf16> to !b
  // expected-remark @below {{absorbed cast_b, cast_d}}
  %0 = linalg.matmul ins(%p, %w : !a, !b) outs(%zero : !d) -> !d
  %1 = arith.truncf %0 : !d to tensor<5x11xbf16>
  return %1 : tensor<5x11xbf16>
}
