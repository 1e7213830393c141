// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

func.func @missing_bias(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has bias in its epilogue, which needs the operand bias}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<bias>}
  return
}

// -----

func.func @unused_bias(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %bias: memref<11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has the operand bias, which needs bias in its epilogue}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) bias(%bias : memref<11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @missing_aux(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has aux in its epilogue, which needs the output aux}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<relu, aux>}
  return
}

// -----

func.func @unused_aux(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %aux: memref<5x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has the output aux, which needs aux in its epilogue}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) aux(%aux : memref<5x11xf32>)
  return
}

// -----

func.func @missing_aux_in(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has a backward activation, which needs the operand aux_in}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<drelu>}
  return
}

// -----

func.func @unused_aux_in(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %aux_in: memref<5x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has the operand aux_in, which needs a backward activation}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) aux_in(%aux_in : memref<5x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @missing_bias_grad(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has a bias gradient in its epilogue, which needs the output bias_grad}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<bias_grad_b>}
  return
}

// -----

func.func @unused_bias_grad(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %bias_grad: memref<11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has the output bias_grad, which needs a bias gradient in its epilogue}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) bias_grad(%bias_grad : memref<11xf32>)
  return
}

// -----

func.func @scaled_mask(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %scale_aux: memref<f32>, %aux: memref<5x16xi8>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has scale_aux, which needs the aux output of a GELU}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) scale_aux(%scale_aux : memref<f32>)
      outs(%d : memref<5x11xf32>) aux(%aux : memref<5x16xi8>) {epilogue = #mublaslt.epilogue<relu, aux>}
  return
}

// -----

func.func @amax_of_nothing(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %amax_aux: memref<f32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has amax_aux, which needs the aux output of a GELU}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) amax_aux(%amax_aux : memref<f32>)
  return
}

// -----

func.func @beta_of_nothing(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has beta, which needs the operand c}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {beta = 2.0}
  return
}

// -----

func.func @scale_of_nothing(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %scale_c: memref<f32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has scale_c, which needs the operand c}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) scale_c(%scale_c : memref<f32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @permutation_of_nothing(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has permute_c, which needs the operand c}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {permute_c = array<i64: 1, 0>}
  return
}

// -----

func.func @conjugate_a_alone(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has conjugate_a, which needs transpose_a}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {conjugate_a}
  return
}

// -----

func.func @conjugate_b_alone(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has conjugate_b, which needs transpose_b}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {conjugate_b}
  return
}

// -----

func.func @host_alpha_vector(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %alpha: f32, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has alpha_vector, which needs an array as alpha}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) alpha(%alpha : f32)
      outs(%d : memref<5x11xf32>) {alpha_vector}
  return
}

// -----

func.func @missing_beta_vector(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has beta_vector, which needs an array as beta}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {beta_vector}
  return
}

// -----

func.func @bits_of_nothing(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %mantissa_bits: memref<i32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has mantissa_bits, which needs fixed_point emulation}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) mantissa_bits(%mantissa_bits : memref<i32>)
  return
}

// -----

func.func @two_alphas(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %alpha: f32, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has alpha as an operand and as an attribute, but must have only one}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) alpha(%alpha : f32)
      outs(%d : memref<5x11xf32>) {alpha = 2.0}
  return
}

// -----

func.func @two_betas(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %c: memref<5x11xf32>, %beta: f32, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has beta as an operand and as an attribute, but must have only one}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) c(%c : memref<5x11xf32>) beta(%beta : f32)
      outs(%d : memref<5x11xf32>) {beta = 2.0}
  return
}

// -----

func.func @mode_of_nothing(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has scale_b_mode, which needs the operand scale_b}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {scale_b_mode = #mublaslt.scale_mode<vector>}
  return
}

// -----

func.func @vector_scale_of_d(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %scale_d: memref<5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{scale_d_mode is vector, but must be scalar or a block}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) scale_d(%scale_d : memref<5xf32>)
      outs(%d : memref<5x11xf32>) {scale_d_mode = #mublaslt.scale_mode<vector>}
  return
}

// -----

func.func @negative_count(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{sm_count_target is -1, but must be from 0 to 2147483647}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {sm_count_target = -1}
  return
}

// -----

func.func @misspelt_attribute(%a: memref<4x4xf32>, %d: memref<4x4xf32>) {
  // expected-error @+1 {{has the attribute 'transposeb', but one that is not its own must have a dialect prefix}}
  mublaslt.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%d : memref<4x4xf32>) {transposeb, a.note}
  return
}

// -----

func.func @no_destination(%a: memref<4x4xf32>) {
  // expected-error @+1 {{operand segment 12 has 0 values, but must have 1}}
  "mublaslt.matmul"(%a, %a, %a) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0>}>
      : (memref<4x4xf32>, memref<4x4xf32>, memref<4x4xf32>) -> ()
  return
}
