// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!a16 = tensor<5x7xbf16>
!b16 = tensor<7x11xbf16>
!d16 = tensor<5x11xbf16>

// CHECK-LABEL: @autocast
// CHECK: %[[A:.*]] = arith.truncf %arg0
// CHECK: mublaslt.matmul ins(%[[A]], %arg1 : {{.*}} -> tensor<5x11xbf16>
// CHECK-NEXT: return
func.func @autocast(%a: !a, %b: !b16) -> !d16 {
  %zero = arith.constant dense<0.0> : !d
  %rounded = arith.truncf %a : !a to !a16
  %x = arith.extf %rounded : !a16 to !a
  %y = arith.extf %b : !b16 to !b
  // expected-remark @below {{absorbed cast_a, cast_b, cast_d}}
  %0 = linalg.matmul ins(%x, %y : !a, !b) outs(%zero : !d) -> !d
  %1 = arith.truncf %0 : !d to !d16
  return %1 : !d16
}

// Near miss: one operand has all of f32's precision.
// CHECK-LABEL: @one_narrow_operand
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x7xf32>, tensor<7x11xf32>)
func.func @one_narrow_operand(%a: !a, %b: !b16) -> !d16 {
  %zero = arith.constant dense<0.0> : !d
  %y = arith.extf %b : !b16 to !b
  // expected-remark-re @below {{absorbed nothing; stopped at arith.truncf {{.*}}: target_lacks}}
  %0 = linalg.matmul ins(%a, %y : !a, !b) outs(%zero : !d) -> !d
  %1 = arith.truncf %0 : !d to !d16
  return %1 : !d16
}

// Near miss: the source asks for sums in f64.
// CHECK-LABEL: @wide_accumulator
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x7xf64>, tensor<7x11xf64>)
func.func @wide_accumulator(%a: !a, %b: !b) -> tensor<5x11xf64> {
  %zero = arith.constant dense<0.0> : tensor<5x11xf64>
  // expected-remark @below {{absorbed nothing}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : tensor<5x11xf64>) -> tensor<5x11xf64>
  return %0 : tensor<5x11xf64>
}

// CHECK-LABEL: @wide_addend
// CHECK: mublaslt.matmul {{.*}} c(%arg2 : tensor<5x11xf32>) {{.*}} -> tensor<5x11xf32>
// CHECK-NEXT: arith.truncf
func.func @wide_addend(%a: !a16, %b: !b16, %c: !d) -> !d16 {
  // expected-remark-re @below {{absorbed c; stopped at arith.truncf {{.*}}: addend_type}}
  %0 = linalg.matmul ins(%a, %b : !a16, !b16) outs(%c : !d) -> !d
  %1 = arith.truncf %0 : !d to !d16
  return %1 : !d16
}

!a8 = tensor<5x7xi8>
!b8 = tensor<7x11xi8>
!d32 = tensor<5x11xi32>

// CHECK-LABEL: @zero_points
// CHECK: mublaslt.matmul ins(%arg0, %arg1 : tensor<5x7xi8>, tensor<7x11xi8>)
func.func @zero_points(%a: !a8, %b: !b8, %p: i32, %c: !d32) -> !d32 {
  %q = arith.constant -3 : i32
  // expected-remark @below {{the zero points are added after the call}}
  %0 = linalg.quantized_matmul ins(%a, %b, %p, %q : !a8, !b8, i32, i32) outs(%c : !d32) -> !d32
  return %0 : !d32
}

// CHECK-LABEL: @unsigned_bytes
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x7xi8>, tensor<7x11xi8>)
func.func @unsigned_bytes(%a: !a8, %b: !b8, %c: !d32) -> !d32 {
  // expected-remark @below {{the zero points are added after the call}}
  %0 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %b : !a8, !b8) outs(%c : !d32) -> !d32
  return %0 : !d32
}

// Near miss: a sum that wraps at eight bits is not the wide sum.
// CHECK-LABEL: @wrapping_sum
// CHECK: arith.trunci
// CHECK: arith.extsi
func.func @wrapping_sum(%a: !a8, %b: !b8) -> !d32 {
  %zero = arith.constant dense<0> : tensor<5x11xi8>
  // expected-remark @below {{i32 result, then a cast}}
  %0 = linalg.matmul ins(%a, %b : !a8, !b8) outs(%zero : tensor<5x11xi8>) -> tensor<5x11xi8>
  %1 = arith.extsi %0 : tensor<5x11xi8> to !d32
  return %1 : !d32
}

// CHECK-LABEL: @wide_integers
// CHECK: linalg.matmul
func.func @wide_integers(%a: tensor<5x7xi32>, %b: tensor<7x11xi32>, %c: !d32) -> !d32 {
  // expected-remark @below {{not lowered: unsupported_types}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xi32>, tensor<7x11xi32>) outs(%c : !d32) -> !d32
  return %0 : !d32
}

!fa = tensor<5x7xf8E4M3FN>
!fb = tensor<7x11xf8E4M3FN>
!fd = tensor<5x11xf8E4M3FN>

// CHECK-LABEL: @fp8_in_and_out
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%arg0, %arg1 {{.*}} scale_a(%arg2 {{.*}} scale_d(%arg3 {{.*}} amax_d(
// CHECK-NEXT: return
func.func @fp8_in_and_out(%a: !fa, %b: !fb, %sa: tensor<f32>, %sd: tensor<f32>) -> (!fd, tensor<f32>) {
  %zero = arith.constant dense<0.0> : !d
  %e = tensor.empty() : !a
  %sas = linalg.broadcast ins(%sa : tensor<f32>) outs(%e : !a) dimensions = [0, 1]
  %wide = arith.extf %a : !fa to !a
  %x = arith.mulf %wide, %sas : !a
  %y = arith.extf %b : !fb to !b
  // expected-remark @below {{absorbed scale_a, relu, scale_d, amax, cast_a, cast_b, cast_d}}
  %0 = linalg.matmul ins(%x, %y : !a, !b) outs(%zero : !d) -> !d
  %1 = arith.maximumf %0, %zero : !d
  %sizes = math.absf %1 : !d
  %start = arith.constant dense<0.0> : tensor<f32>
  %amax = linalg.reduce { arith.maximumf } ins(%sizes : !d) outs(%start : tensor<f32>) dimensions = [0, 1]
  %sds = linalg.broadcast ins(%sd : tensor<f32>) outs(%zero : !d) dimensions = [0, 1]
  %2 = arith.mulf %1, %sds : !d
  %low = arith.constant dense<-448.0> : !d
  %high = arith.constant dense<448.0> : !d
  %3 = arith.maximumf %2, %low : !d
  %4 = arith.minimumf %3, %high : !d
  %5 = arith.truncf %4 : !d to !fd
  return %5, %amax : !fd, tensor<f32>
}

// Near miss: the library saturates where this cast overflows.
// CHECK-LABEL: @fp8_without_a_clamp
// CHECK: arith.truncf
func.func @fp8_without_a_clamp(%a: !fa, %b: !fb) -> !fd {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark-re @below {{stopped at arith.truncf {{.*}}: unclamped_fp8}}
  %0 = linalg.matmul ins(%a, %b : !fa, !fb) outs(%zero : !d) -> !d
  %1 = arith.truncf %0 : !d to !fd
  return %1 : !fd
}

// Near miss: the largest value is not the largest magnitude.
// CHECK-LABEL: @maximum_without_abs
// CHECK-NOT: amax
func.func @maximum_without_abs(%a: !fa, %b: !fb) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{feeds_reduction}}
  %0 = linalg.matmul ins(%a, %b : !fa, !fb) outs(%zero : !d) -> !d
  %start = arith.constant dense<0.0> : tensor<f32>
  %1 = linalg.reduce { arith.maximumf } ins(%0 : !d) outs(%start : tensor<f32>) dimensions = [0, 1]
  return %1 : tensor<f32>
}
