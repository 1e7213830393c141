// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

func.func @wide_integers(%a: memref<5x7xi32>, %b: memref<7x11xi32>, %d: memref<5x11xi32>) {
  // expected-error @+1 {{A has element type 'i32', but must have 'f64', 'f32', 'f16', 'bf16', 'f8E4M3FN', 'f8E5M2', 'i8', 'complex<f32>' or 'complex<f64>'}}
  mublaslt.matmul ins(%a, %b : memref<5x7xi32>, memref<7x11xi32>)
      outs(%d : memref<5x11xi32>)
  return
}

// -----

func.func @unsigned(%a: memref<5x7xui8>, %b: memref<7x11xui8>, %d: memref<5x11xi32>) {
  // expected-error @+1 {{A has element type 'ui8', but must have 'f64'}}
  mublaslt.matmul ins(%a, %b : memref<5x7xui8>, memref<7x11xui8>)
      outs(%d : memref<5x11xi32>)
  return
}

// -----

func.func @mixed_inputs(%a: memref<5x7xf32>, %b: memref<7x11xf16>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{B has element type 'f16', but must have 'f32', to go with A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf16>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @narrow_result(%a: memref<5x7xf64>, %b: memref<7x11xf64>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{D has element type 'f32', but must have 'f64', to go with A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf64>, memref<7x11xf64>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @integer_result(%a: memref<5x7xi8>, %b: memref<7x11xi8>, %d: memref<5x11xi16>) {
  // expected-error @+1 {{D has element type 'i16', but must have 'i32', 'i8' or 'f32', to go with A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xi8>, memref<7x11xi8>)
      outs(%d : memref<5x11xi16>)
  return
}

// -----

func.func @wide_c(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %c: memref<5x11xf64>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{C has element type 'f64', but must have 'f32', 'f16', 'bf16', 'f8E4M3FN' or 'f8E5M2', to go with A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) c(%c : memref<5x11xf64>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @integer_bias(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %bias: memref<11xi32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{bias has element type 'i32', but must have 'f32'}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) bias(%bias : memref<11xi32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<bias>}
  return
}

// -----

func.func @float_mask(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %aux: memref<5x16xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{aux has element type 'f32', but must have 'i8', as ReLU's mask}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) aux(%aux : memref<5x16xf32>) {epilogue = #mublaslt.epilogue<relu, aux>}
  return
}

// -----

func.func @integer_alpha(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %alpha: i32, %d: memref<5x11xf32>) {
  // expected-error @+1 {{alpha has element type 'i32', but must have 'f64', 'f32', 'f16' or 'bf16', to go with A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) alpha(%alpha : i32)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @fractional_alpha(%a: memref<5x7xi8>, %b: memref<7x11xi8>, %d: memref<5x11xi32>) {
  // expected-error @+1 {{alpha is 5.000000e-01, but must be a 32-bit integer when D has i32}}
  mublaslt.matmul ins(%a, %b : memref<5x7xi8>, memref<7x11xi8>)
      outs(%d : memref<5x11xi32>) {alpha = 0.5}
  return
}

// -----

func.func @imaginary_alpha(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{A has element type 'f32', but must have 'complex<f32>' or 'complex<f64>' for an imaginary factor}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {alpha_imag = 1.0}
  return
}

// -----

func.func @real_conjugate(%a: memref<7x5xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{A has element type 'f32', but must have 'complex<f32>' or 'complex<f64>' to be conjugated}}
  mublaslt.matmul ins(%a, %b : memref<7x5xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {transpose_a, conjugate_a}
  return
}

// -----

func.func @complex_relu(%a: memref<5x7xcomplex<f32>>, %b: memref<7x11xcomplex<f32>>, %d: memref<5x11xcomplex<f32>>) {
  // expected-error @+1 {{'f8E5M2' or 'i8' for relu}}
  mublaslt.matmul ins(%a, %b : memref<5x7xcomplex<f32>>, memref<7x11xcomplex<f32>>)
      outs(%d : memref<5x11xcomplex<f32>>) {epilogue = #mublaslt.epilogue<relu>}
  return
}

// -----

func.func @narrow_scale(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %scale_a: memref<f16>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{scale_a has element type 'f16', but must have 'f32' in mode scalar}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) scale_a(%scale_a : memref<f16>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @narrow_amax(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %amax_d: memref<f16>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{amax_d has element type 'f16', but must have 'f32'}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) amax_d(%amax_d : memref<f16>)
  return
}

// -----

func.func @compute_type(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{A has element type 'f32', but must have 'f64' or 'complex<f64>' for compute type f64}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {compute = #mublaslt.compute<f64>}
  return
}

// -----

func.func @tf32_of_f16(%a: memref<5x7xf16>, %b: memref<7x11xf16>, %d: memref<5x11xf16>) {
  // expected-error @+1 {{A has element type 'f16', but must have 'f32' or 'complex<f32>' for compute type f32_fast_tf32}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf16>, memref<7x11xf16>)
      outs(%d : memref<5x11xf16>) {compute = #mublaslt.compute<f32_fast_tf32>}
  return
}

// -----

func.func @fixed_point_of_f32(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{A has element type 'f32', but must have 'f64' or 'complex<f64>' for fixed_point emulation}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {emulation = #mublaslt.emulation<kind = fixed_point>}
  return
}

// -----

func.func @bf16x9_of_f64(%a: memref<5x7xf64>, %b: memref<7x11xf64>, %d: memref<5x11xf64>) {
  // expected-error @+1 {{A has element type 'f64', but must have 'f32' or 'complex<f32>' for bf16x9 emulation}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf64>, memref<7x11xf64>)
      outs(%d : memref<5x11xf64>) {emulation = #mublaslt.emulation<kind = bf16x9>}
  return
}

// -----

func.func @wide_bit_count(%a: memref<5x7xf64>, %b: memref<7x11xf64>, %mantissa_bits: memref<i64>, %d: memref<5x11xf64>) {
  // expected-error @+1 {{mantissa_bits has element type 'i64', but must have 'i32'}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf64>, memref<7x11xf64>)
      outs(%d : memref<5x11xf64>) mantissa_bits(%mantissa_bits : memref<i64>) {emulation = #mublaslt.emulation<kind = fixed_point>}
  return
}

// -----

func.func @tensor_and_memref(%a: tensor<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{has both 'tensor<5x7xf32>' and 'memref<7x11xf32>', but must have only tensors or only memrefs}}
  mublaslt.matmul ins(%a, %b : tensor<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @unranked(%a: memref<*xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{must be ranked tensor or strided memref}}
  mublaslt.matmul ins(%a, %b : memref<*xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @no_result(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %d: tensor<5x11xf32>) {
  // expected-error @+1 {{expected the number of tensor results (0) to be equal to the number of output tensors (1)}}
  mublaslt.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>)
      outs(%d : tensor<5x11xf32>)
  return
}

// -----

func.func @result_type(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %d: tensor<5x11xf32>) {
  // expected-error @+1 {{to match type of corresponding result}}
  %r = mublaslt.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>)
      outs(%d : tensor<5x11xf32>) -> tensor<5x11xf16>
  return
}
