// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

func.func @not_square(%a: memref<5x7xf32>, %b: memref<5x7xf32>) {
  // expected-error @+1 {{axis 1 of a has size 7, but must have size 5}}
  mublaslt.trsm ins(%a, %b : memref<5x7xf32>, memref<5x7xf32>) outs(%b : memref<5x7xf32>)
  return
}

// -----

func.func @wrong_side(%a: memref<5x5xf32>, %b: memref<5x7xf32>) {
  // expected-error @+1 {{axis 0 of a has size 5, but must have size 7}}
  mublaslt.symm ins(%a, %b : memref<5x5xf32>, memref<5x7xf32>) outs(%b : memref<5x7xf32>) {right}
  return
}

// -----

func.func @not_square_beside_a_dynamic_size(%a: memref<4x5xf32>, %b: memref<?x7xf32>) {
  // expected-error @+1 {{axis 1 of a has size 5, but must have size 4}}
  mublaslt.trsm ins(%a, %b : memref<4x5xf32>, memref<?x7xf32>) outs(%b : memref<?x7xf32>)
  return
}

// -----

func.func @matrix_as_diagonal(%a: memref<5x5xf32>, %b: memref<5x7xf32>) {
  // expected-error @+1 {{a has rank 2, but must have rank 1}}
  mublaslt.dgmm ins(%a, %b : memref<5x5xf32>, memref<5x7xf32>) outs(%b : memref<5x7xf32>)
  return
}

// -----

func.func @batch(%a: memref<5x5xf32>, %b: memref<2x5x7xf32>) {
  // expected-error @+1 {{d has rank 3, but must have rank 2}}
  mublaslt.trsm ins(%a, %b : memref<5x5xf32>, memref<2x5x7xf32>) outs(%b : memref<2x5x7xf32>)
  return
}

// -----

func.func @half(%a: memref<5xf16>, %b: memref<5x7xf16>) {
  // expected-error @+1 {{d holds 'f16', but must hold f32 or f64}}
  mublaslt.dgmm ins(%a, %b : memref<5xf16>, memref<5x7xf16>) outs(%b : memref<5x7xf16>)
  return
}

// -----

func.func @wide_alpha(%a: memref<5x5xf32>, %b: memref<5x7xf32>, %x: f64) {
  // expected-error @+1 {{alpha holds 'f64', but must hold 'f32', as d does}}
  mublaslt.trsm ins(%a, %b : memref<5x5xf32>, memref<5x7xf32>) alpha(%x : f64) outs(%b : memref<5x7xf32>)
  return
}

// -----

func.func @beta_alone(%a: memref<5x5xf32>, %b: memref<5x7xf32>, %x: f64) {
  // expected-error @+1 {{has beta, which needs the operand c}}
  mublaslt.symm ins(%a, %b : memref<5x5xf32>, memref<5x7xf32>) beta(%x : f64) outs(%b : memref<5x7xf32>)
  return
}

// -----

func.func @mixed(%a: tensor<5x5xf32>, %b: memref<5x7xf32>) {
  // expected-error @+1 {{but must have only tensors or only memrefs}}
  mublaslt.trsm ins(%a, %b : tensor<5x5xf32>, memref<5x7xf32>) outs(%b : memref<5x7xf32>)
  return
}

// -----

func.func @misspelt(%a: memref<5x5xf32>, %b: memref<5x7xf32>) {
  // expected-error @+1 {{has the attribute 'lower', but one that is not its own}}
  mublaslt.trsm ins(%a, %b : memref<5x5xf32>, memref<5x7xf32>) outs(%b : memref<5x7xf32>) {lower}
  return
}
