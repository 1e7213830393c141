// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics

func.func @undefined(%n: index) {
  // expected-error @+1 {{@kernel is not defined, but must be a function with the attribute mublaslt.kernel}}
  mublaslt.launch @kernel items(%n) group(%n)
  return
}

// -----

func.func private @kernel()

func.func @plain_function(%n: index) {
  // expected-error @+1 {{@kernel is not a kernel, but must be a function with the attribute mublaslt.kernel}}
  mublaslt.launch @kernel items(%n) group(%n)
  return
}

// -----

func.func private @kernel() attributes {mublaslt.kernel}

func.func @wide_number(%n: index, %x: i128) {
  // expected-error @+1 {{has an operand of type 'i128', but a number must fit in 64 bits}}
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : i128)
  return
}

// -----

func.func private @kernel() attributes {mublaslt.kernel}

func.func @strided_tensor(%n: index, %x: tensor<4xf32>) {
  // expected-error @+1 {{has an operand of type 'tensor<4xf32>', but strided needs memrefs}}
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : tensor<4xf32>) {strided}
  return
}

// -----

func.func private @kernel() attributes {mublaslt.kernel}

func.func @tensor_and_memref(%n: index, %x: tensor<4xf32>, %y: memref<4xf32>) {
  // expected-error @+1 {{but must have only tensors or only memrefs}}
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : tensor<4xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func private @kernel() attributes {mublaslt.kernel}

func.func @too_many_words(%n: index) {
  // expected-error @+1 {{has 65 ins and outs, but must have 64 at most}}
  mublaslt.launch @kernel items(%n) group(%n)
      ins(%n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n,
          %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n,
          %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n,
          %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n,
          %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n, %n
        : index, index, index, index, index, index, index, index, index, index, index, index, index,
          index, index, index, index, index, index, index, index, index, index, index, index, index,
          index, index, index, index, index, index, index, index, index, index, index, index, index,
          index, index, index, index, index, index, index, index, index, index, index, index, index,
          index, index, index, index, index, index, index, index, index, index, index, index, index)
  return
}
