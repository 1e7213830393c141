// RUN: split-file %s %t
// RUN: mublaslt-opt %t/ops.mlir -verify-diagnostics \
// RUN:   --convert-linalg-to-mublaslt="remarks target=musa profile=%t/profile.json" | FileCheck %s

//--- profile.json
{"format": "mublaslt-profile", "version": 1, "target": "musa", "limits": {"slow_epilogues": ["f32"]},
 "signatures": [{"a": "f32", "b": "f32", "d": "f32", "features": ["c", "bias"]},
                {"a": "f16", "b": "f16", "d": "f32", "features": ["bias"]}]}

//--- ops.mlir
!d = tensor<5x11xf32>

// CHECK-LABEL: @slow
// CHECK: mublaslt.matmul
// CHECK-NOT: epilogue
// CHECK: arith.addf
func.func @slow(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %bias: tensor<11xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{slow_epilogue}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>) outs(%zero : !d) -> !d
  %bs = linalg.broadcast ins(%bias : tensor<11xf32>) outs(%zero : !d) dimensions = [0]
  %1 = arith.addf %0, %bs : !d
  return %1 : !d
}

// CHECK-LABEL: @bias_as_the_initial_value
// CHECK: mublaslt.matmul
// CHECK-NOT: epilogue
// CHECK: arith.addf
func.func @bias_as_the_initial_value(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %bias: tensor<11xf32>) -> !d {
  %empty = tensor.empty() : !d
  %bs = linalg.broadcast ins(%bias : tensor<11xf32>) outs(%empty : !d) dimensions = [0]
  // expected-remark @below {{the initial value is added after the call}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>) outs(%bs : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @c_is_no_epilogue
// CHECK-NOT: arith.addf
func.func @c_is_no_epilogue(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %c: !d) -> !d {
  // expected-remark @below {{absorbed c}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>) outs(%c : !d) -> !d
  return %0 : !d
}

// CHECK-LABEL: @another_type
// CHECK: epilogue<bias>
func.func @another_type(%a: tensor<5x7xf16>, %b: tensor<7x11xf16>, %bias: tensor<11xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{bias}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf16>, tensor<7x11xf16>) outs(%zero : !d) -> !d
  %bs = linalg.broadcast ins(%bias : tensor<11xf32>) outs(%zero : !d) dimensions = [0]
  %1 = arith.addf %0, %bs : !d
  return %1 : !d
}
