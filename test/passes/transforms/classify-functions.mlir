// RUN: mublaslt-opt %s --split-input-file --mublaslt-classify-functions | FileCheck %s
// RUN: mublaslt-opt %s --split-input-file --mublaslt-classify-functions=target=musa | FileCheck %s --check-prefix=MUSA

// In the flags, 1 says that a device graph may replay a call, and 2 that arguments are only read.
// 4 says that the device's graphs are not known to work, as on a MUSA device that was not probed.

!m = memref<4x4xf32>

// CHECK: module attributes {mublaslt.module_flags = 3 : i32}
// MUSA: module attributes {mublaslt.module_flags = 7 : i32}
// CHECK: func.func @dispatches({{.*}}mublaslt.only_dispatches
func.func @dispatches(%a: !m, %b: !m) -> !m attributes {mublaslt.entry = {}} {
  %d = memref.alloc() : !m
  mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
  return %d : !m
}

// -----

// A replayed graph would skip the load, which the CPU does.
// CHECK: module attributes {mublaslt.module_flags = 2 : i32}
// CHECK-NOT: mublaslt.only_dispatches
func.func @computes(%x: memref<f32>) -> f32 attributes {mublaslt.entry = {}} {
  %y = memref.load %x[] : memref<f32>
  return %y : f32
}
