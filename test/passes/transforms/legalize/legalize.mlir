// RUN: mublaslt-opt %s -split-input-file -verify-diagnostics \
// RUN:   --mublaslt-legalize='target=musa remarks' | FileCheck %s

// CHECK-LABEL: @allowed
// CHECK-NEXT: mublaslt.matmul
// CHECK-NEXT: return
func.func @allowed(%a: tensor<5x7xf32>, %b: tensor<7x3xf32>, %d: tensor<5x3xf32>) -> tensor<5x3xf32> {
  %r = mublaslt.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x3xf32>) outs(%d : tensor<5x3xf32>)
      {epilogue = #mublaslt.epilogue<gelu_erf>} -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

// -----

// CHECK-LABEL: @half_result
// CHECK: mublaslt.matmul {{.*}} -> tensor<5x3xf32>
// CHECK: arith.truncf
func.func @half_result(%a: tensor<5x7xf16>, %b: tensor<7x3xf16>, %d: tensor<5x3xf16>) -> tensor<5x3xf16> {
  // expected-remark @below {{musa lacks f16 x f16 -> f16: computed as f16 x f16 -> f32, with a cast outside the call}}
  %r = mublaslt.matmul ins(%a, %b : tensor<5x7xf16>, tensor<7x3xf16>) outs(%d : tensor<5x3xf16>)
      {epilogue = #mublaslt.epilogue<gelu_erf>} -> tensor<5x3xf16>
  return %r : tensor<5x3xf16>
}

// -----

// CHECK-LABEL: @batch
// CHECK-NOT: epilogue
// CHECK: math.erf
func.func @batch(%a: tensor<2x5x7xf32>, %b: tensor<2x7x3xf32>, %d: tensor<2x5x3xf32>) -> tensor<2x5x3xf32> {
  // expected-remark @below {{musa lacks batched_epilogue: computed as f32 x f32 -> f32, with the rest outside the call}}
  %r = mublaslt.matmul ins(%a, %b : tensor<2x5x7xf32>, tensor<2x7x3xf32>) outs(%d : tensor<2x5x3xf32>)
      {epilogue = #mublaslt.epilogue<gelu_erf>} -> tensor<2x5x3xf32>
  return %r : tensor<2x5x3xf32>
}

// -----

// CHECK-LABEL: @hint
// CHECK-NOT: compute
func.func @hint(%a: tensor<5x7xf32>, %b: tensor<7x3xf32>, %d: tensor<5x3xf32>) -> tensor<5x3xf32> {
  // expected-remark @below {{musa lacks tf32: computed without it}}
  %r = mublaslt.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x3xf32>) outs(%d : tensor<5x3xf32>)
      {compute = #mublaslt.compute<f32_fast_tf32>} -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

// -----

func.func @signed(%a: tensor<5x7xsi8>, %b: tensor<7x3xsi8>, %d: tensor<5x3xsi32>) -> tensor<5x3xsi32> {
  // expected-error @below {{linalg cannot compute on signed types; use signless ones, such as i8}}
  %r = mublaslt.matmul ins(%a, %b : tensor<5x7xsi8>, tensor<7x3xsi8>) outs(%d : tensor<5x3xsi32>) -> tensor<5x3xsi32>
  return %r : tensor<5x3xsi32>
}

// -----

!m = tensor<32x32xf8E4M3FN>
!scales = tensor<32x1xf8E8M0FNU>

func.func @scales_that_the_library_picks(%a: !m, %b: !m, %d: !m, %scales: !scales) -> (!m, !scales) {
  // expected-error @below {{only the library can pick the scales for scale_d_out; pass them as scale_d}}
  %r, %picked = mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m) scale_d_out(%scales : !scales)
      {scale_d_out_mode = #mublaslt.scale_mode<block32>} -> !m, !scales
  return %r, %picked : !m, !scales
}
