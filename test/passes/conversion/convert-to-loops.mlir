// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-convert-to-loops | FileCheck %s

// CHECK-LABEL: @on_the_host
// CHECK: scf.for
// CHECK-NEXT: memref.load
// CHECK-NEXT: math.exp
// CHECK-NEXT: memref.store
func.func @on_the_host(%x: memref<4xf32>, %y: memref<4xf32>) {
  linalg.exp ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

module attributes {mublaslt.target = "musa"} {
  func.func @on_a_device(%x: memref<4xf32>, %y: memref<4xf32>) {
    // expected-error @below {{there is no kernel for this linalg.exp, so it cannot run on musa; it can on host}}
    linalg.exp ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
    return
  }
}
