module {
  func.func @linear_gelu(%arg0: tensor<5x7xf32>, %arg1: tensor<11x7xf32>, %arg2: tensor<11xf32>, %arg3: tensor<5x11xf32>) {
    %0 = mublaslt.matmul ins(%arg0, %arg1 : tensor<5x7xf32>, tensor<11x7xf32>) bias(%arg2 : tensor<11xf32>) outs(%arg3 : tensor<5x11xf32>) {epilogue = #mublaslt.epilogue<bias, gelu_erf>, transpose_b} -> tensor<5x11xf32>
    return
  }
  func.func @strided_memrefs(%arg0: memref<?x?xf32, strided<[?, ?], offset: ?>>, %arg1: memref<?x?xf32>, %arg2: memref<?x?xf32>, %arg3: f32, %arg4: memref<f32>) {
    mublaslt.matmul ins(%arg0, %arg1 : memref<?x?xf32, strided<[?, ?], offset: ?>>, memref<?x?xf32>) c(%arg2 : memref<?x?xf32>) alpha(%arg3 : f32) beta(%arg4 : memref<f32>) outs(%arg2 : memref<?x?xf32>) {compute = #mublaslt.compute<f32_fast_tf32>, fill_mode = #mublaslt.fill_mode<lower>, frozen_b, sm_count_target = 8 : i64}
    return
  }
  func.func @attention_heads(%arg0: tensor<2x5x3x7xf16>, %arg1: tensor<2x11x3x7xf16>, %arg2: tensor<2x1x1x11xf32>, %arg3: tensor<2x3x5x11xf32>) {
    %0 = mublaslt.matmul ins(%arg0, %arg1 : tensor<2x5x3x7xf16>, tensor<2x11x3x7xf16>) c(%arg2 : tensor<2x1x1x11xf32>) outs(%arg3 : tensor<2x3x5x11xf32>) {alpha = 1.250000e-01 : f64, permute_a = array<i64: 0, 2, 1, 3>, permute_b = array<i64: 0, 2, 1, 3>, transpose_b} -> tensor<2x3x5x11xf32>
    return
  }
  func.func @shared_and_vector_factors(%arg0: tensor<3x5x7xf32>, %arg1: tensor<7x11xf32>, %arg2: tensor<5x11xf32>, %arg3: tensor<3x11xf32>, %arg4: tensor<3xf32>, %arg5: tensor<5x11x3xf32>) {
    %0 = mublaslt.matmul ins(%arg0, %arg1 : tensor<3x5x7xf32>, tensor<7x11xf32>) c(%arg2 : tensor<5x11xf32>) alpha(%arg3 : tensor<3x11xf32>) beta(%arg4 : tensor<3xf32>) outs(%arg5 : tensor<5x11x3xf32>) {alpha_vector, permute_d = array<i64: 2, 0, 1>} -> tensor<5x11x3xf32>
    return
  }
  func.func @training(%arg0: memref<5x7xf32>, %arg1: memref<7x129xf32>, %arg2: memref<5x129xf32>, %arg3: memref<5x32xi8>, %arg4: memref<129xf32>, %arg5: memref<5xf32>) {
    mublaslt.matmul ins(%arg0, %arg1 : memref<5x7xf32>, memref<7x129xf32>) outs(%arg2 : memref<5x129xf32>) aux(%arg3 : memref<5x32xi8>) {epilogue = #mublaslt.epilogue<relu, aux>}
    mublaslt.matmul ins(%arg0, %arg1 : memref<5x7xf32>, memref<7x129xf32>) aux_in(%arg3 : memref<5x32xi8>) outs(%arg2 : memref<5x129xf32>) bias_grad(%arg4 : memref<129xf32>) {epilogue = #mublaslt.epilogue<drelu, bias_grad>}
    mublaslt.matmul ins(%arg0, %arg1 : memref<5x7xf32>, memref<7x129xf32>) outs(%arg2 : memref<5x129xf32>) bias_grad(%arg5 : memref<5xf32>) {epilogue = #mublaslt.epilogue<bias_grad_a>}
    return
  }
  func.func @fp8(%arg0: tensor<5x7xf8E4M3FN>, %arg1: tensor<7x11xf8E5M2>, %arg2: tensor<5x11xbf16>, %arg3: tensor<5xf32>, %arg4: tensor<11xf32>, %arg5: tensor<f32>, %arg6: tensor<5x11xf8E4M3FN>) {
    %0:4 = mublaslt.matmul ins(%arg0, %arg1 : tensor<5x7xf8E4M3FN>, tensor<7x11xf8E5M2>) c(%arg2 : tensor<5x11xbf16>) scale_a(%arg3 : tensor<5xf32>) scale_b(%arg4 : tensor<11xf32>) scale_c(%arg5 : tensor<f32>) scale_d(%arg5 : tensor<f32>) scale_aux(%arg5 : tensor<f32>) outs(%arg6 : tensor<5x11xf8E4M3FN>) aux(%arg6 : tensor<5x11xf8E4M3FN>) amax_d(%arg5 : tensor<f32>) amax_aux(%arg5 : tensor<f32>) {epilogue = #mublaslt.epilogue<gelu_tanh, aux>, fast_accum, scale_a_mode = #mublaslt.scale_mode<vector>, scale_b_mode = #mublaslt.scale_mode<vector>} -> tensor<5x11xf8E4M3FN>, tensor<5x11xf8E4M3FN>, tensor<f32>, tensor<f32>
    return
  }
  func.func @block_scales(%arg0: memref<5x260xf8E4M3FN>, %arg1: memref<260x130xf8E4M3FN>, %arg2: memref<5x130xf8E4M3FN>, %arg3: memref<5x17xf8E4M3FN>, %arg4: memref<2x3xf32>, %arg5: memref<5x5xf8E8M0FNU>) {
    mublaslt.matmul ins(%arg0, %arg1 : memref<5x260xf8E4M3FN>, memref<260x130xf8E4M3FN>) scale_a(%arg3 : memref<5x17xf8E4M3FN>) scale_b(%arg4 : memref<2x3xf32>) outs(%arg2 : memref<5x130xf8E4M3FN>) scale_d_out(%arg5 : memref<5x5xf8E8M0FNU>) {scale_a_mode = #mublaslt.scale_mode<block16>, scale_b_mode = #mublaslt.scale_mode<block128x128>, scale_d_out_mode = #mublaslt.scale_mode<block32>}
    return
  }
  func.func @emulated_complex(%arg0: memref<4x4xcomplex<f64>>, %arg1: memref<4x4xcomplex<f64>>, %arg2: memref<i32>) {
    mublaslt.matmul ins(%arg0, %arg0 : memref<4x4xcomplex<f64>>, memref<4x4xcomplex<f64>>) outs(%arg1 : memref<4x4xcomplex<f64>>) mantissa_bits(%arg2 : memref<i32>) {alpha_imag = 2.000000e+00 : f64, conjugate_a, emulation = #mublaslt.emulation<kind = fixed_point, strategy = eager, special_values = nan, mantissa_control = fixed, max_mantissa_bits = 39, mantissa_bit_offset = -2>, transpose_a}
    mublaslt.matmul ins(%arg0, %arg0 : memref<4x4xcomplex<f64>>, memref<4x4xcomplex<f64>>) outs(%arg1 : memref<4x4xcomplex<f64>>) {emulation = #mublaslt.emulation<kind = fixed_point>}
    return
  }
  func.func private @kernel() attributes {mublaslt.kernel}
  func.func @launches(%arg0: tensor<?xf32>, %arg1: memref<4xi1>, %arg2: index) {
    %0 = mublaslt.launch @kernel items(%arg2) group(%arg2) ins(%arg0, %arg2 : tensor<?xf32>, index) outs(%arg0 : tensor<?xf32>) -> tensor<?xf32>
    mublaslt.launch @kernel items(%arg2) group(%arg2) outs(%arg1 : memref<4xi1>) {checked, reads_outs, strided}
    return
  }
  func.func @trsm(%arg0: tensor<7x7xf32>, %arg1: tensor<5x7xf32>, %arg2: f32) -> tensor<5x7xf32> {
    %0 = mublaslt.trsm ins(%arg0, %arg1 : tensor<7x7xf32>, tensor<5x7xf32>) alpha(%arg2 : f32) outs(%arg1 : tensor<5x7xf32>) {right, transpose, unit_diagonal, upper} -> tensor<5x7xf32>
    return %0 : tensor<5x7xf32>
  }
  func.func @symm(%arg0: tensor<7x7xf32>, %arg1: tensor<5x7xf32>, %arg2: tensor<5x7xf32>, %arg3: f32) -> tensor<5x7xf32> {
    %0 = mublaslt.symm ins(%arg0, %arg1 : tensor<7x7xf32>, tensor<5x7xf32>) c(%arg2 : tensor<5x7xf32>) beta(%arg3 : f32) outs(%arg2 : tensor<5x7xf32>) {right, upper} -> tensor<5x7xf32>
    return %0 : tensor<5x7xf32>
  }
  func.func @dgmm(%arg0: memref<?xf64>, %arg1: memref<5x?xf64>) {
    mublaslt.dgmm ins(%arg0, %arg1 : memref<?xf64>, memref<5x?xf64>) outs(%arg1 : memref<5x?xf64>)
    return
  }
  func.func @other_words(%arg0: memref<4x4xf16>, %arg1: memref<4x4xf32>, %arg2: memref<4x4xf64>, %arg3: memref<4x4xi8>, %arg4: memref<4x4xi32>, %arg5: memref<4x4xcomplex<f32>>, %arg6: memref<4x4xf8E4M3FN>, %arg7: memref<4xf32>, %arg8: memref<4x1xf32>, %arg9: memref<f32>, %arg10: f32) {
    mublaslt.matmul ins(%arg0, %arg0 : memref<4x4xf16>, memref<4x4xf16>) outs(%arg0 : memref<4x4xf16>) {compute = #mublaslt.compute<f16>}
    mublaslt.matmul ins(%arg0, %arg0 : memref<4x4xf16>, memref<4x4xf16>) outs(%arg0 : memref<4x4xf16>) {compute = #mublaslt.compute<f16_pedantic>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {compute = #mublaslt.compute<f32>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {compute = #mublaslt.compute<f32_pedantic>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {compute = #mublaslt.compute<f32_fast_f16>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {compute = #mublaslt.compute<f32_fast_bf16>}
    mublaslt.matmul ins(%arg2, %arg2 : memref<4x4xf64>, memref<4x4xf64>) outs(%arg2 : memref<4x4xf64>) {compute = #mublaslt.compute<f64>}
    mublaslt.matmul ins(%arg2, %arg2 : memref<4x4xf64>, memref<4x4xf64>) outs(%arg2 : memref<4x4xf64>) {compute = #mublaslt.compute<f64_pedantic>}
    mublaslt.matmul ins(%arg3, %arg3 : memref<4x4xi8>, memref<4x4xi8>) outs(%arg4 : memref<4x4xi32>) {compute = #mublaslt.compute<i32>}
    mublaslt.matmul ins(%arg3, %arg3 : memref<4x4xi8>, memref<4x4xi8>) outs(%arg4 : memref<4x4xi32>) {compute = #mublaslt.compute<i32_pedantic>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) aux_in(%arg1 : memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {epilogue = #mublaslt.epilogue<dgelu_erf>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) aux_in(%arg1 : memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {epilogue = #mublaslt.epilogue<dgelu_tanh>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) bias_grad(%arg7 : memref<4xf32>) {epilogue = #mublaslt.epilogue<bias_grad_b>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {fill_mode = #mublaslt.fill_mode<upper>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {fill_mode = #mublaslt.fill_mode<full>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {emulation = #mublaslt.emulation<kind = bf16x9, strategy = performant, special_values = none>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {emulation = #mublaslt.emulation<kind = bf16x9, special_values = infinity>}
    mublaslt.matmul ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) c(%arg1 : memref<4x4xf32>) beta(%arg7 : memref<4xf32>) outs(%arg1 : memref<4x4xf32>) {beta_vector, permute_c = array<i64: 1, 0>}
    mublaslt.matmul ins(%arg5, %arg5 : memref<4x4xcomplex<f32>>, memref<4x4xcomplex<f32>>) c(%arg5 : memref<4x4xcomplex<f32>>) outs(%arg5 : memref<4x4xcomplex<f32>>) {beta = 5.000000e-01 : f64, beta_imag = -1.000000e+00 : f64, conjugate_b, transpose_b}
    mublaslt.matmul ins(%arg6, %arg6 : memref<4x4xf8E4M3FN>, memref<4x4xf8E4M3FN>) c(%arg6 : memref<4x4xf8E4M3FN>) scale_a(%arg9 : memref<f32>) scale_c(%arg8 : memref<4x1xf32>) scale_d(%arg8 : memref<4x1xf32>) scale_aux(%arg8 : memref<4x1xf32>) outs(%arg6 : memref<4x4xf8E4M3FN>) aux(%arg6 : memref<4x4xf8E4M3FN>) {epilogue = #mublaslt.epilogue<gelu_tanh, aux>, scale_a_mode = #mublaslt.scale_mode<scalar>, scale_aux_mode = #mublaslt.scale_mode<block16>, scale_c_mode = #mublaslt.scale_mode<block128>, scale_d_mode = #mublaslt.scale_mode<block32>}
    mublaslt.symm ins(%arg1, %arg1 : memref<4x4xf32>, memref<4x4xf32>) alpha(%arg10 : f32) outs(%arg1 : memref<4x4xf32>)
    mublaslt.dgmm ins(%arg7, %arg1 : memref<4xf32>, memref<4x4xf32>) outs(%arg1 : memref<4x4xf32>) {right}
    return
  }
}

