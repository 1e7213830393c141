// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics | FileCheck %s

// CHECK-LABEL: @windows
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<2x9x8x3xf32>) outs(%{{.*}} : tensor<2x4x4x3x2x3xf32>)
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<32x18xf32>, tensor<18x5xf32>) bias(%arg2
// CHECK-NOT: linalg.
!y = tensor<2x4x4x5xf32>
func.func @windows(%x: tensor<2x9x8x3xf32>, %w: tensor<3x2x3x5xf32>, %bias: tensor<5xf32>) -> !y {
  %e = tensor.empty() : !y
  %init = linalg.broadcast ins(%bias : tensor<5xf32>) outs(%e : !y) dimensions = [0, 1, 2]
  // expected-remark @below {{absorbed bias, relu}}
  %0 = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : vector<2xi64>,
      dilations = dense<[1, 4]> : vector<2xi64>}
      ins(%x, %w : tensor<2x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%init : !y) -> !y
  %zero = arith.constant dense<0.0> : !y
  %1 = arith.maximumf %0, %zero : !y
  return %1 : !y
}

// CHECK-LABEL: @channels_first
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x9xf32>, tensor<?x6x9xf32>) c(%{{.*}} : tensor<5x1xf32>)
func.func @channels_first(%x: tensor<?x3x8xf32>, %w: tensor<5x3x3xf32>, %bias: tensor<5xf32>)
    -> tensor<?x5x6xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x3x8xf32>
  %e = tensor.empty(%n) : tensor<?x5x6xf32>
  %init = linalg.broadcast ins(%bias : tensor<5xf32>) outs(%e : tensor<?x5x6xf32>) dimensions = [0, 2]
  // expected-remark @below {{absorbed transpose_b, c}}
  %0 = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<?x3x8xf32>, tensor<5x3x3xf32>)
      outs(%init : tensor<?x5x6xf32>) -> tensor<?x5x6xf32>
  return %0 : tensor<?x5x6xf32>
}

// CHECK-LABEL: @patches
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<2x3x2x4x3x4xf32>
// CHECK: mublaslt.matmul
func.func @patches(%x: tensor<2x3x8x12xf32>, %w: tensor<5x3x4x4xf32>) -> tensor<2x5x2x3xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x5x2x3xf32>
  // expected-remark @below {{lowered}}
  %0 = linalg.conv_2d_nchw_fchw {strides = dense<4> : vector<2xi64>}
      ins(%x, %w : tensor<2x3x8x12xf32>, tensor<5x3x4x4xf32>)
      outs(%zero : tensor<2x5x2x3xf32>) -> tensor<2x5x2x3xf32>
  return %0 : tensor<2x5x2x3xf32>
}

// CHECK-LABEL: @pointwise
// CHECK-NOT: linalg.
// CHECK: mublaslt.matmul ins(%{{.*}} : tensor<5x3xf32>, tensor<2x3x24xf32>)
func.func @pointwise(%x: tensor<2x3x4x6xf32>, %w: tensor<5x3x1x1xf32>) -> tensor<2x5x4x6xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x5x4x6xf32>
  // expected-remark @below {{lowered}}
  %0 = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<2x3x4x6xf32>, tensor<5x3x1x1xf32>)
      outs(%zero : tensor<2x5x4x6xf32>) -> tensor<2x5x4x6xf32>
  return %0 : tensor<2x5x4x6xf32>
}

// CHECK-LABEL: @depthwise
// CHECK: linalg.depthwise_conv_1d_nwc_wc
func.func @depthwise(%x: tensor<2x8x3xf32>, %w: tensor<3x3xf32>) -> tensor<2x6x3xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x6x3xf32>
  // expected-remark @below {{not lowered: unsupported_layout}}
  %0 = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<2x8x3xf32>, tensor<3x3xf32>)
      outs(%zero : tensor<2x6x3xf32>) -> tensor<2x6x3xf32>
  return %0 : tensor<2x6x3xf32>
}
