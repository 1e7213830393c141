// RUN: split-file %s %t
// RUN: mublaslt-opt %t/musa.mlir --convert-linalg-to-mublaslt="remarks target=musa" \
// RUN:   -verify-diagnostics | FileCheck %t/musa.mlir
// RUN: mublaslt-opt %t/cuda.mlir --convert-linalg-to-mublaslt="remarks target=cuda" \
// RUN:   -verify-diagnostics | FileCheck %t/cuda.mlir

//--- musa.mlir
// CHECK: mublaslt.target = "musa"

// CHECK-LABEL: @f16_result
// CHECK: mublaslt.matmul {{.*}} -> tensor<5x11xf32>
// CHECK: arith.truncf
func.func @f16_result(%a: tensor<5x7xf16>, %b: tensor<7x11xf16>, %c: tensor<5x11xf16>) -> tensor<5x11xf16> {
  // expected-remark @below {{f32 result, then a cast: no fused f16 result; the initial value is added after}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf16>, tensor<7x11xf16>)
      outs(%c : tensor<5x11xf16>) -> tensor<5x11xf16>
  return %0 : tensor<5x11xf16>
}

// CHECK-LABEL: @bias_in_a_batch
// CHECK-NOT: epilogue
!d = tensor<3x5x11xf32>
func.func @bias_in_a_batch(%a: tensor<3x5x7xf32>, %b: tensor<3x7x11xf32>, %bias: tensor<11xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{target_lacks {{.*}} musa lacks a bias or an activation in such a batch}}
  %0 = linalg.batch_matmul ins(%a, %b : tensor<3x5x7xf32>, tensor<3x7x11xf32>) outs(%zero : !d) -> !d
  %bs = linalg.broadcast ins(%bias : tensor<11xf32>) outs(%zero : !d) dimensions = [0, 1]
  %1 = arith.addf %0, %bs : !d
  return %1 : !d
}

// Sums of up to 1,024 products of bytes are exact in f32.
// CHECK-LABEL: @bytes
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x1024xf16>, tensor<1024x11xf16>)
// CHECK: arith.fptosi
func.func @bytes(%a: tensor<5x1024xi8>, %b: tensor<1024x11xi8>) -> tensor<5x11xi32> {
  %zero = arith.constant dense<0> : tensor<5x11xi32>
  // expected-remark @below {{operands widened to f16}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x1024xi8>, tensor<1024x11xi8>)
      outs(%zero : tensor<5x11xi32>) -> tensor<5x11xi32>
  return %0 : tensor<5x11xi32>
}

// CHECK-LABEL: @too_many_bytes
// CHECK: linalg.matmul
func.func @too_many_bytes(%a: tensor<5x1025xi8>, %b: tensor<1025x11xi8>) -> tensor<5x11xi32> {
  %zero = arith.constant dense<0> : tensor<5x11xi32>
  // expected-remark @below {{not lowered: unsupported_types}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x1025xi8>, tensor<1025x11xi8>)
      outs(%zero : tensor<5x11xi32>) -> tensor<5x11xi32>
  return %0 : tensor<5x11xi32>
}

//--- cuda.mlir
!d = tensor<16x48xf32>

// CHECK-LABEL: @erf_gelu
// CHECK-NOT: {{epilogue|tf32}}
// CHECK: math.erf
func.func @erf_gelu(%a: tensor<16x7xf32>, %b: tensor<7x48xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %c = arith.constant dense<0.707106769> : !d
  %half = arith.constant dense<0.5> : !d
  // expected-remark @below {{gelu_form (this is the erf form; cuda has the tanh form)}}
  %0 = linalg.matmul ins(%a, %b : tensor<16x7xf32>, tensor<7x48xf32>) outs(%zero : !d) -> !d
  %z = arith.mulf %0, %c : !d
  %e = math.erf %z : !d
  %h = arith.mulf %0, %half : !d
  %1 = math.fma %h, %e, %h : !d
  return %1 : !d
}

// CHECK-LABEL: @amax_of_a_wide_result
// CHECK-NOT: amax_d
// CHECK: linalg.reduce
func.func @amax_of_a_wide_result(%a: tensor<16x32xf8E4M3FN>, %b: tensor<32x48xf8E4M3FN>) -> (!d, tensor<f32>) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{stopped at linalg.reduce {{.*}}: target_lacks {{.*}} the largest magnitude}}
  %0 = linalg.matmul ins(%a, %b : tensor<16x32xf8E4M3FN>, tensor<32x48xf8E4M3FN>) outs(%zero : !d) -> !d
  %sizes = math.absf %0 : !d
  %start = arith.constant dense<0.0> : tensor<f32>
  %amax = linalg.reduce { arith.maximumf } ins(%sizes : !d) outs(%start : tensor<f32>) dimensions = [0, 1]
  return %0, %amax : !d, tensor<f32>
}

// CHECK-LABEL: @alpha_known_at_run_time(
// CHECK-NOT: alpha(
// CHECK: mulf
func.func @alpha_known_at_run_time(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %factor: f32) -> tensor<5x11xf32> {
  %zero = arith.constant dense<0.0> : tensor<5x11xf32>
  // expected-remark-re @below {{absorbed nothing; stopped at {{.*}}: runtime_alpha}}
  %p = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>) outs(%zero : tensor<5x11xf32>) -> tensor<5x11xf32>
  %factors = linalg.fill ins(%factor : f32) outs(%zero : tensor<5x11xf32>) -> tensor<5x11xf32>
  %r = arith.mulf %p, %factors : tensor<5x11xf32>
  return %r : tensor<5x11xf32>
}
