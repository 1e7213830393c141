// RUN: mublaslt-opt %s --mublaslt-place-results | FileCheck %s

!m = memref<4x4xf32>

// The matmul writes the caller's memory, even through a reshape. An argument has to be copied there.
// CHECK-LABEL: @main
// CHECK-SAME: mublaslt.entry = {placed = array<i64: 1>}
// CHECK-NOT: memref.alloc
// CHECK: %[[D:.*]] = call @mublaslt_result
// CHECK: mublaslt.matmul {{.*}} outs(%[[D]] :
func.func @main(%a: !m, %b: !m) -> (!m, memref<16xf32>) attributes {mublaslt.entry = {}} {
  %d = memref.alloc() : !m
  mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
  %flat = memref.collapse_shape %d [[0, 1]] : !m into memref<16xf32>
  return %a, %flat : !m, memref<16xf32>
}

// CHECK-LABEL: @no_entry
// CHECK-NEXT: memref.alloc
func.func @no_entry() -> !m {
  %d = memref.alloc() : !m
  return %d : !m
}
