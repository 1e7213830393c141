// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-prepare-buffers | FileCheck %s

// The stack takes buffers of up to 4 KiB, outside loops.
// CHECK-LABEL: @stack
// CHECK: memref.alloca() : memref<1024xf32>
// CHECK: memref.alloc() : memref<1025xf32>
// CHECK: scf.for
// CHECK: memref.alloc() : memref<f32>
func.func @stack(%from: index, %to: index, %step: index) {
  %small = memref.alloca() : memref<1024xf32>
  %large = memref.alloca() : memref<1025xf32>
  scf.for %i = %from to %to step %step {
    %each = memref.alloca() : memref<f32>
  }
  return
}

// -----

// Each step frees the buffer of the step before it.
// CHECK-LABEL: @handed_on
// CHECK: scf.for
// CHECK: memref.dealloc
// CHECK: scf.yield
func.func @handed_on(%x: memref<4xf32>, %from: index, %to: index, %step: index) -> memref<4xf32> {
  %last = scf.for %i = %from to %to step %step iter_args(%old = %x) -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    linalg.exp ins(%old : memref<4xf32>) outs(%new : memref<4xf32>)
    scf.yield %new : memref<4xf32>
  }
  return %last : memref<4xf32>
}

// -----

func.func @half_a_byte() {
  // expected-error @below {{cannot keep an array of i4 in memory}}
  %x = memref.alloc() : memref<4xi4>
  return
}

// -----

func.func @other_memory() {
  // expected-error @below {{memref.alloc is memref<4xf32, 3>, but must be in the default memory space}}
  %x = memref.alloc() : memref<4xf32, 3>
  return
}

// -----

func.func @irregular_layout() {
  // expected-error @below {{but its layout must be strided}}
  %x = memref.alloc() : memref<4xf32, affine_map<(i) -> (i mod 2)>>
  return
}
