// RUN: mublaslt-opt %s | mublaslt-opt --mlir-print-op-generic | mublaslt-opt --emit-bytecode | mublaslt-opt | FileCheck %s

// CHECK-LABEL: @linear_gelu
// CHECK-SAME: (%[[X:.*]]: tensor<5x7xf32>, %[[W:.*]]: tensor<11x7xf32>, %[[B:.*]]: tensor<11xf32>, %[[E:.*]]: tensor<5x11xf32>)
// CHECK: mublaslt.matmul ins(%[[X]], %[[W]] : tensor<5x7xf32>, tensor<11x7xf32>) bias(%[[B]] : tensor<11xf32>) outs(%[[E]] : tensor<5x11xf32>)
// CHECK-SAME: {epilogue = #mublaslt.epilogue<bias, gelu_erf>, transpose_b} -> tensor<5x11xf32>
func.func @linear_gelu(%x: tensor<5x7xf32>, %w: tensor<11x7xf32>, %b: tensor<11xf32>, %e: tensor<5x11xf32>) {
  %d = mublaslt.matmul ins(%x, %w : tensor<5x7xf32>, tensor<11x7xf32>) bias(%b : tensor<11xf32>)
      outs(%e : tensor<5x11xf32>) {transpose_b, epilogue = #mublaslt.epilogue<gelu_erf, bias>} -> tensor<5x11xf32>
  return
}

// CHECK-LABEL: @strided_memrefs
// CHECK: c(%[[D:.*]] : memref<?x?xf32>) alpha(%{{.*}} : f32) beta(%{{.*}} : memref<f32>) outs(%[[D]] : memref<?x?xf32>)
// CHECK-SAME: {compute = #mublaslt.compute<f32_fast_tf32>, fill_mode = #mublaslt.fill_mode<lower>, frozen_b, sm_count_target = 8 : i64}
func.func @strided_memrefs(%a: memref<?x?xf32, strided<[?, ?], offset: ?>>, %b: memref<?x?xf32>, %d: memref<?x?xf32>,
                           %alpha: f32, %beta: memref<f32>) {
  mublaslt.matmul ins(%a, %b : memref<?x?xf32, strided<[?, ?], offset: ?>>, memref<?x?xf32>)
      beta(%beta : memref<f32>) alpha(%alpha : f32) c(%d : memref<?x?xf32>) outs(%d : memref<?x?xf32>)
      {compute = #mublaslt.compute<f32_fast_tf32>, fill_mode = #mublaslt.fill_mode<lower>, sm_count_target = 8, frozen_b}
  return
}

// CHECK-LABEL: @attention_heads
// CHECK: {alpha = 1.250000e-01 : f64, permute_a = array<i64: 0, 2, 1, 3>, permute_b = array<i64: 0, 2, 1, 3>, transpose_b}
func.func @attention_heads(%q: tensor<2x5x3x7xf16>, %k: tensor<2x11x3x7xf16>, %mask: tensor<2x1x1x11xf32>, %e: tensor<2x3x5x11xf32>) {
  %d = mublaslt.matmul ins(%q, %k : tensor<2x5x3x7xf16>, tensor<2x11x3x7xf16>) c(%mask : tensor<2x1x1x11xf32>)
      outs(%e : tensor<2x3x5x11xf32>)
      {alpha = 0.125, permute_a = array<i64: 0, 2, 1, 3>, permute_b = array<i64: 0, 2, 1, 3>, transpose_b} -> tensor<2x3x5x11xf32>
  return
}

// CHECK-LABEL: @shared_and_vector_factors
// CHECK: {alpha_vector, permute_d = array<i64: 2, 0, 1>}
func.func @shared_and_vector_factors(%a: tensor<3x5x7xf32>, %b: tensor<7x11xf32>, %c: tensor<5x11xf32>,
                                     %alpha: tensor<3x11xf32>, %beta: tensor<3xf32>, %e: tensor<5x11x3xf32>) {
  %d = mublaslt.matmul ins(%a, %b : tensor<3x5x7xf32>, tensor<7x11xf32>) c(%c : tensor<5x11xf32>)
      alpha(%alpha : tensor<3x11xf32>) beta(%beta : tensor<3xf32>) outs(%e : tensor<5x11x3xf32>)
      {alpha_vector, permute_d = array<i64: 2, 0, 1>} -> tensor<5x11x3xf32>
  return
}

// CHECK-LABEL: @training
// CHECK: aux(%[[MASK:.*]] : memref<5x32xi8>) {epilogue = #mublaslt.epilogue<relu, aux>}
// CHECK: aux_in(%[[MASK]] : memref<5x32xi8>) outs({{.*}}) bias_grad(%{{.*}} : memref<129xf32>) {epilogue = #mublaslt.epilogue<drelu, bias_grad>}
// CHECK: bias_grad(%{{.*}} : memref<5xf32>) {epilogue = #mublaslt.epilogue<bias_grad_a>}
func.func @training(%a: memref<5x7xf32>, %b: memref<7x129xf32>, %d: memref<5x129xf32>, %mask: memref<5x32xi8>,
                    %columns: memref<129xf32>, %rows: memref<5xf32>) {
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x129xf32>) outs(%d : memref<5x129xf32>)
      aux(%mask : memref<5x32xi8>) {epilogue = #mublaslt.epilogue<relu, aux>}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x129xf32>) aux_in(%mask : memref<5x32xi8>)
      outs(%d : memref<5x129xf32>) bias_grad(%columns : memref<129xf32>) {epilogue = #mublaslt.epilogue<drelu, bias_grad>}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x129xf32>) outs(%d : memref<5x129xf32>)
      bias_grad(%rows : memref<5xf32>) {epilogue = #mublaslt.epilogue<bias_grad_a>}
  return
}

!d = tensor<5x11xf8E4M3FN>
// CHECK-LABEL: @fp8
// CHECK: scale_a({{.*}}) scale_b({{.*}}) scale_c({{.*}}) scale_d({{.*}}) scale_aux({{.*}}) outs({{.*}}) aux({{.*}}) amax_d({{.*}}) amax_aux(
// CHECK-SAME: fast_accum, scale_a_mode = #mublaslt.scale_mode<vector>, scale_b_mode = #mublaslt.scale_mode<vector>
func.func @fp8(%a: tensor<5x7xf8E4M3FN>, %b: tensor<7x11xf8E5M2>, %c: tensor<5x11xbf16>, %rows: tensor<5xf32>,
               %columns: tensor<11xf32>, %s: tensor<f32>, %e: !d) {
  %r:4 = mublaslt.matmul ins(%a, %b : tensor<5x7xf8E4M3FN>, tensor<7x11xf8E5M2>) c(%c : tensor<5x11xbf16>)
      scale_a(%rows : tensor<5xf32>) scale_b(%columns : tensor<11xf32>) scale_c(%s : tensor<f32>)
      scale_d(%s : tensor<f32>) scale_aux(%s : tensor<f32>)
      outs(%e : !d) aux(%e : !d) amax_d(%s : tensor<f32>) amax_aux(%s : tensor<f32>)
      {epilogue = #mublaslt.epilogue<gelu_tanh, aux>, fast_accum,
       scale_a_mode = #mublaslt.scale_mode<vector>, scale_b_mode = #mublaslt.scale_mode<vector>}
      -> !d, !d, tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: @block_scales
// CHECK: scale_d_out(%{{.*}} : memref<5x5xf8E8M0FNU>)
// CHECK-SAME: scale_mode<block16>, scale_b_mode = #mublaslt.scale_mode<block128x128>, scale_d_out_mode = #mublaslt.scale_mode<block32>
func.func @block_scales(%a: memref<5x260xf8E4M3FN>, %b: memref<260x130xf8E4M3FN>, %d: memref<5x130xf8E4M3FN>,
                        %sa: memref<5x17xf8E4M3FN>, %sb: memref<2x3xf32>, %sd: memref<5x5xf8E8M0FNU>) {
  mublaslt.matmul ins(%a, %b : memref<5x260xf8E4M3FN>, memref<260x130xf8E4M3FN>)
      scale_a(%sa : memref<5x17xf8E4M3FN>) scale_b(%sb : memref<2x3xf32>)
      outs(%d : memref<5x130xf8E4M3FN>) scale_d_out(%sd : memref<5x5xf8E8M0FNU>)
      {scale_a_mode = #mublaslt.scale_mode<block16>, scale_b_mode = #mublaslt.scale_mode<block128x128>,
       scale_d_out_mode = #mublaslt.scale_mode<block32>}
  return
}

!z = memref<4x4xcomplex<f64>>
// CHECK-LABEL: @emulated_complex
// CHECK: mantissa_bits(%{{.*}} : memref<i32>) {alpha_imag = 2.000000e+00 : f64, conjugate_a,
// CHECK-SAME: #mublaslt.emulation<kind = fixed_point, strategy = eager, special_values = nan, mantissa_control = fixed, max_mantissa_bits = 39, mantissa_bit_offset = -2>
// CHECK: #mublaslt.emulation<kind = fixed_point>
func.func @emulated_complex(%a: !z, %d: !z, %bits: memref<i32>) {
  mublaslt.matmul ins(%a, %a : !z, !z) outs(%d : !z) mantissa_bits(%bits : memref<i32>)
      {transpose_a, conjugate_a, alpha_imag = 2.0,
       emulation = #mublaslt.emulation<kind = fixed_point, mantissa_control = fixed, max_mantissa_bits = 39,
                                       strategy = eager, mantissa_bit_offset = -2, special_values = nan>}
  mublaslt.matmul ins(%a, %a : !z, !z) outs(%d : !z) {emulation = #mublaslt.emulation<kind = fixed_point, strategy = default>}
  return
}

func.func private @kernel() attributes {mublaslt.kernel}

// CHECK-LABEL: @launches
// CHECK: mublaslt.launch @kernel items(%[[N:.*]]) group(%[[N]]) ins(%{{.*}}, %[[N]] : tensor<?xf32>, index) outs(%{{.*}} : tensor<?xf32>) -> tensor<?xf32>
// CHECK: mublaslt.launch @kernel items(%[[N]]) group(%[[N]]) outs(%{{.*}} : memref<4xi1>) {checked, reads_outs, strided}
func.func @launches(%x: tensor<?xf32>, %m: memref<4xi1>, %n: index) {
  %r = mublaslt.launch @kernel items(%n) group(%n) ins(%x, %n : tensor<?xf32>, index) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  mublaslt.launch @kernel items(%n) group(%n) outs(%m : memref<4xi1>) {checked, reads_outs, strided}
  return
}
