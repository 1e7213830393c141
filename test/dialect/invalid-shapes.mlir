// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

func.func @vector_result(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5xf32>) {
  // expected-error @+1 {{D has rank 1, but must have rank 2 or more}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5xf32>)
  return
}

// -----

func.func @k_differs(%a: memref<5x7xf32>, %b: memref<8x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{K is 8 in B, but must be 7, since K is 7 in A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<8x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @m_differs(%a: memref<6x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{M is 6 in A, but must be 5, since M is 5 in D}}
  mublaslt.matmul ins(%a, %b : memref<6x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @needless_transpose(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{N is 7 in B, but must be 11, since N is 11 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {transpose_b}
  return
}

// -----

func.func @dynamic_result(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %bias: memref<12xf32>, %d: memref<?x?xf32>) {
  // expected-error @+1 {{N is 12 in bias, but must be 11, since N is 11 in B}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) bias(%bias : memref<12xf32>)
      outs(%d : memref<?x?xf32>) {epilogue = #mublaslt.epilogue<bias>}
  return
}

// -----

func.func @batch_without_one_in_d(%a: memref<3x5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{A has rank 3, but must have rank 2, [M, K]}}
  mublaslt.matmul ins(%a, %b : memref<3x5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @some_batch_axes(%a: memref<5x7xf32>, %b: memref<3x7x11xf32>, %d: memref<2x3x5x11xf32>) {
  // expected-error @+1 {{B has rank 3, but must have rank 2, [K, N], or rank 4, [batch..., K, N]}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<3x7x11xf32>)
      outs(%d : memref<2x3x5x11xf32>)
  return
}

// -----

func.func @batch_differs(%a: memref<2x5x7xf32>, %b: memref<7x11xf32>, %d: memref<3x5x11xf32>) {
  // expected-error @+1 {{batch axis 0 is 2 in A, but must be 3 or 1, since batch axis 0 is 3 in D}}
  mublaslt.matmul ins(%a, %b : memref<2x5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<3x5x11xf32>)
  return
}

// -----

func.func @d_does_not_broadcast(%a: memref<2x5x7xf32>, %b: memref<7x11xf32>, %d: memref<1x5x11xf32>) {
  // expected-error @+1 {{batch axis 0 is 2 in A, but must be 1, since batch axis 0 is 1 in D}}
  mublaslt.matmul ins(%a, %b : memref<2x5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<1x5x11xf32>)
  return
}

// -----

func.func @k_does_not_broadcast(%a: memref<5x7xf32>, %b: memref<1x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{K is 1 in B, but must be 7, since K is 7 in A}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<1x11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @c_differs(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %c: memref<5x5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{N is 5 in C, but must be 11 or 1, since N is 11 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) c(%c : memref<5x5xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @repeated_axis(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{permute_a is [1, 1], but must be a permutation of [0, 1]}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {permute_a = array<i64: 1, 1>}
  return
}

// -----

func.func @long_permutation(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{permute_d is [0, 1, 2], but must be a permutation of [0, 1]}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) {permute_d = array<i64: 0, 1, 2>}
  return
}

// -----

func.func @permuted_c(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %c: memref<5x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{M is 11 in C, but must be 5 or 1, since M is 5 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) c(%c : memref<5x11xf32>)
      outs(%d : memref<5x11xf32>) {permute_c = array<i64: 1, 0>}
  return
}

// -----

func.func @bias_along_m(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %bias: memref<5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{N is 5 in bias, but must be 11, since N is 11 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) bias(%bias : memref<5xf32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<bias>}
  return
}

// -----

func.func @unpadded_mask(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %aux: memref<5x2xi8>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{16*ceil(N/128) is 2 in aux, but must be 16, since N is 11 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) aux(%aux : memref<5x2xi8>) {epilogue = #mublaslt.epilogue<relu, aux>}
  return
}

// -----

func.func @shared_aux(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %aux: memref<5x11xf32>, %d: memref<3x5x11xf32>) {
  // expected-error @+1 {{aux has rank 2, but must have rank 3, [batch..., M, N]}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<3x5x11xf32>) aux(%aux : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<gelu_erf, aux>}
  return
}

// -----

func.func @aux_in_differs(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %aux_in: memref<4x11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{M is 4 in aux_in, but must be 5, since M is 5 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) aux_in(%aux_in : memref<4x11xf32>)
      outs(%d : memref<5x11xf32>) {epilogue = #mublaslt.epilogue<dgelu_erf>}
  return
}

// -----

func.func @sum_of_a(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %bias_grad: memref<11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{M is 11 in bias_grad, but must be 5, since M is 5 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) bias_grad(%bias_grad : memref<11xf32>) {epilogue = #mublaslt.epilogue<bias_grad_a>}
  return
}

// -----

func.func @unmarked_alpha_vector(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %alpha: memref<11xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{alpha has rank 1, but must have rank 0, []}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) alpha(%alpha : memref<11xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @short_beta_vector(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %c: memref<5x11xf32>, %beta: memref<5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{N is 5 in beta, but must be 11, since N is 11 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) c(%c : memref<5x11xf32>) beta(%beta : memref<5xf32>)
      outs(%d : memref<5x11xf32>) {beta_vector}
  return
}

// -----

func.func @scalar_scale(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %scale_a: memref<5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{scale_a has rank 1, but must have rank 0, []}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) scale_a(%scale_a : memref<5xf32>)
      outs(%d : memref<5x11xf32>)
  return
}

// -----

func.func @vector_scale(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %scale_b: memref<5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{N is 5 in scale_b, but must be 11, since N is 11 in D}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) scale_b(%scale_b : memref<5xf32>)
      outs(%d : memref<5x11xf32>) {scale_b_mode = #mublaslt.scale_mode<vector>}
  return
}

// -----

func.func @block_scale(%a: memref<5x33xf32>, %b: memref<33x11xf32>, %scale_a: memref<5x1xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{ceil(K/32) is 1 in scale_a, but must be 2, since K is 33 in A}}
  mublaslt.matmul ins(%a, %b : memref<5x33xf32>, memref<33x11xf32>) scale_a(%scale_a : memref<5x1xf32>)
      outs(%d : memref<5x11xf32>) {scale_a_mode = #mublaslt.scale_mode<block32>}
  return
}

// -----

func.func @amax_per_row(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %amax_d: memref<5xf32>, %d: memref<5x11xf32>) {
  // expected-error @+1 {{amax_d has rank 1, but must have rank 0, []}}
  mublaslt.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>)
      outs(%d : memref<5x11xf32>) amax_d(%amax_d : memref<5xf32>)
  return
}
