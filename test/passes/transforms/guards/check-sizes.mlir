// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-check-sizes | FileCheck %s

// An array may span 2^62 bytes, and a dynamic size is not counted.
// CHECK-LABEL: @largest
func.func @largest(%x: tensor<?x1073741824x1073741824xf32>) {
  return
}

// -----

func.func @one_row_more() {
  // expected-error @below {{tensor<1073741825x1073741824xf32> is too large to address}}
  %x = tensor.empty() : tensor<1073741825x1073741824xf32>
  return
}

// -----

// expected-error @below {{is too large to address}}
func.func @few_elements_far_apart(%x: memref<4xf32, strided<[1152921504606846976]>>) {
  return
}
