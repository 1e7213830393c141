// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

func.func @vector(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<4xf32>) {
  // expected-error @+1 {{outs has rank 1, but must have at least 2}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @wide_elements(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf64>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{V has element type 'f64', but must have f32, f16 or bf16}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf64>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @no_batch_axis(%q: tensor<2x4x4xf32>, %k: tensor<4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{K has rank 2, but must have 3, as outs has}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @repeated_axis(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{the permutation of Q is [0, 1, 1], but must hold each number below 3 once}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) attributes {permute_query = array<i64: 0, 1, 1>} {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @short_permutation(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{the permutation of outs is [1, 0], but must hold each number below 3 once}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) attributes {permute_out = array<i64: 1, 0>} {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @mixed_factors(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf16>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{K has element type 'f16', but must have 'f32', as Q has}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf16>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @batch(%q: tensor<2x4x4xf32>, %k: tensor<3x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{axis 0 of K has size 3, but must have 2 or 1}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<3x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @queries(%q: tensor<2x1x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{axis 1 of Q has size 1, but must have 4}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x1x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @depth(%q: tensor<2x4x4xf32>, %k: tensor<2x4x5xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{axis 2 of K has size 5, but must have 4}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x5xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @keys(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x5x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{axis 1 of V has size 5, but must have 4}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x5x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @width(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x5xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{axis 2 of V has size 5, but must have 4}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x5xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @complex_mask(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>, %w: tensor<2x4x4xcomplex<f32>>) {
  // expected-error @+1 {{with operand 0 has element type 'complex<f32>', but must have integers or floats}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      with(%w : tensor<2x4x4xcomplex<f32>>) outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @flat_mask(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>, %w: tensor<4x4xi1>) {
  // expected-error @+1 {{with operand 0 has rank 2, but must have 3, as outs has}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      with(%w : tensor<4x4xi1>) outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @long_mask(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>, %w: tensor<1x1x5xi1>) {
  // expected-error @+1 {{axis 2 of with operand 0 has size 5, but must have 4 or 1}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      with(%w : tensor<1x1x5xi1>) outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @no_indices(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{its region takes ('f32'), but must take ('f32', 'index', 'index', 'index')}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @another_terminator(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{its region must end in mublaslt.yield}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    llvm.unreachable
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @side_effect(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{its region holds cf.assert, but must have no side effects}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    %no = arith.constant false
    cf.assert %no, "stop"
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @misspelt(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{zero_masked_row}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) attributes {zero_masked_row} {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @memref_among_tensors(%q: tensor<2x4x4xf32>, %k: memref<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{but must have only tensors or only memrefs}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, memref<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x4xf32>
  return
}

// -----

func.func @another_result(%q: tensor<2x4x4xf32>, %k: tensor<2x4x4xf32>, %v: tensor<2x4x4xf32>, %e: tensor<2x4x4xf32>) {
  // expected-error @+1 {{result}}
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x4x4xf32>, tensor<2x4x4xf32>, tensor<2x4x4xf32>)
      outs(%e : tensor<2x4x4xf32>) {
  ^bb0(%s: f32, %h: index, %i: index, %j: index):
    mublaslt.yield %s : f32
  } -> tensor<2x4x5xf32>
  return
}
