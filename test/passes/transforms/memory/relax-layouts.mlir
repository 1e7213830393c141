// RUN: mublaslt-opt %s --mublaslt-relax-layouts | FileCheck %s

!m = memref<4x4xf32>

// Only the matmul reads %a. Another op reads %b too, and %d is written.
// CHECK-LABEL: @main
// CHECK-SAME: (%{{[^:]*}}: memref<4x4xf32, strided<[?, ?], offset: ?>>, %{{[^:]*}}: memref<4x4xf32>, %{{[^:]*}}: memref<4x4xf32>)
func.func @main(%a: !m, %b: !m, %d: !m) attributes {mublaslt.entry = {written = array<i64: 2>}} {
  linalg.exp ins(%b : !m) outs(%d : !m)
  mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
  return
}

// Whether a reshape is a view depends on the strides, so the runtime decides in each call.
// CHECK-LABEL: @reshaped
// CHECK-NOT: memref.collapse_shape
// CHECK: %[[ROWS:.*]] = call @mublaslt_reshape
// CHECK: mublaslt.matmul ins(%[[ROWS]],
func.func @reshaped(%x: memref<2x2x4xf32>, %b: !m) -> !m attributes {mublaslt.entry = {}} {
  %rows = memref.collapse_shape %x [[0, 1], [2]] : memref<2x2x4xf32> into !m
  %d = memref.alloc() : !m
  mublaslt.matmul ins(%rows, %b : !m, !m) outs(%d : !m)
  return %d : !m
}

// CHECK-LABEL: @no_entry
// CHECK-NOT: strided
// CHECK: return
func.func @no_entry(%a: !m, %b: !m, %d: !m) {
  mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
  return
}
