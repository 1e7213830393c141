// RUN: mublaslt-opt %s --mublaslt-expand-attention | FileCheck %s --check-prefix=HOST
// RUN: mublaslt-opt %s --mublaslt-expand-attention=target=musa | FileCheck %s --check-prefix=MUSA

// On the host it stays one op, marked with the product step of its kernel.
// HOST-LABEL: @long
// HOST-NOT: mublaslt.matmul
// HOST: mublaslt.attention {{.*}}mublaslt.product_step = "narrow"

// On MUSA it becomes a loop over blocks of queries, with two library calls in each.
// MUSA-LABEL: @long
// MUSA-NOT: mublaslt.attention
// MUSA: scf.for
// MUSA-COUNT-2: mublaslt.matmul
// MUSA-NOT: tensor<16384x16384x
func.func @long(%q: tensor<16384x64xf32>, %k: tensor<16384x64xf32>, %v: tensor<16384x32xf32>)
    -> tensor<16384x32xf32> {
  %init = tensor.empty() : tensor<16384x32xf32>
  %out = mublaslt.attention ins(%q, %k, %v : tensor<16384x64xf32>, tensor<16384x64xf32>, tensor<16384x32xf32>)
      outs(%init : tensor<16384x32xf32>) {
  ^bb0(%score: f32, %row: index, %column: index):
    mublaslt.yield %score : f32
  } -> tensor<16384x32xf32>
  return %out : tensor<16384x32xf32>
}
