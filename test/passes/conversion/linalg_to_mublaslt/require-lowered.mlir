// A product that the conversion cannot even read fails the requirement too.
// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --convert-linalg-to-mublaslt=require=lowered

!t = tensor<2x2xf32>

func.func private @encoded_matmul(%a: !t, %w: tensor<2x2xf32, "mine">) -> !t {
  // expected-error @below {{require=lowered, but not lowered: encoded_tensor}}
  %d = linalg.matmul ins(%a, %w : !t, tensor<2x2xf32, "mine">) outs(%a : !t) -> !t
  return %d : !t
}

// -----

!y = tensor<1x4x4x4xf32>

func.func private @encoded_convolution(%x: tensor<1x6x6x2xf32>, %w: tensor<3x3x2x4xf32, "mine">, %y: !y) -> !y {
  // expected-error @below {{require=lowered, but not lowered: encoded_tensor}}
  %d = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x6x6x2xf32>, tensor<3x3x2x4xf32, "mine">) outs(%y : !y) -> !y
  return %d : !y
}

// -----

!t = tensor<1x2x2xf32>

func.func private @in_tosa(%a: !t, %z: tensor<1xf32>) -> !t {
  // expected-error @below {{require=lowered, but not lowered: unsupported_op}}
  %d = tosa.matmul %a, %a, %z, %z : (!t, !t, tensor<1xf32>, tensor<1xf32>) -> !t
  return %d : !t
}
