// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-convert-to-llvm | FileCheck %s

// Only the sole entry stays visible. LLVM's intrinsic tells -0 from +0, and libm has erf.
// CHECK: llvm.func internal @helper
// CHECK: llvm.intr.maximum
// CHECK: llvm.call @erff
func.func @helper(%x: f32, %y: f32) -> f32 {
  %larger = arith.maximumf %x, %y : f32
  %r = math.erf %larger : f32
  return %r : f32
}

// CHECK: llvm.func @main
// CHECK-NOT: mublaslt.entry
func.func @main(%x: f32) -> f32 attributes {mublaslt.entry = {sole}} {
  %r = call @helper(%x, %x) : (f32, f32) -> f32
  return %r : f32
}

// -----

func.func @left_over(%m: memref<4x4xf32>, %d: memref<4x4xf32>) {
  // expected-error @below {{cannot compile mublaslt.matmul on memref<4x4xf32>}}
  mublaslt.matmul ins(%m, %m : memref<4x4xf32>, memref<4x4xf32>) outs(%d : memref<4x4xf32>)
  return
}
