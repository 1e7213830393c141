// RUN: mublaslt-opt %s --one-shot-bufferize=bufferize-function-boundaries --canonicalize | FileCheck %s

!t = tensor<4x4xf32>
func.func private @kernel() attributes {mublaslt.kernel}

// CHECK-LABEL: @slices_are_views
// CHECK-NOT: memref.copy
// CHECK-DAG: %[[VIEW:.*]] = memref.subview
// CHECK-DAG: %[[D:.*]] = memref.alloc()
// CHECK-NOT: memref.copy
// CHECK: mublaslt.matmul ins(%[[VIEW]], {{.*}}) outs(%[[D]] : memref<5x11xf32>) {alpha = 2.000000e+00 : f64, transpose_b}
// CHECK-NEXT: return %[[D]]
func.func @slices_are_views(%x: tensor<10x20xf32>, %w: tensor<11x7xf32>) -> tensor<5x11xf32> {
  %a = tensor.extract_slice %x[1, 2] [5, 7] [2, 1] : tensor<10x20xf32> to tensor<5x7xf32>
  %e = tensor.empty() : tensor<5x11xf32>
  %d = mublaslt.matmul ins(%a, %w : tensor<5x7xf32>, tensor<11x7xf32>) outs(%e : tensor<5x11xf32>)
      {transpose_b, alpha = 2.0} -> tensor<5x11xf32>
  return %d : tensor<5x11xf32>
}

// CHECK-LABEL: @destination_is_not_read
// CHECK-NEXT: %[[D:.*]] = memref.alloc()
// CHECK-NEXT: mublaslt.matmul {{.*}} outs(%[[D]] :
func.func @destination_is_not_read(%a: !t, %kept: !t) -> (!t, !t) {
  %d = mublaslt.matmul ins(%a, %a : !t, !t) outs(%kept : !t) -> !t
  return %d, %kept : !t, !t
}

// CHECK-LABEL: @other_triangle_is_kept
// CHECK-NEXT: %[[D:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[D]]
// CHECK-NEXT: mublaslt.matmul {{.*}} outs(%[[D]] :
func.func @other_triangle_is_kept(%a: !t, %kept: !t) -> (!t, !t) {
  %d = mublaslt.matmul ins(%a, %a : !t, !t) outs(%kept : !t) {fill_mode = #mublaslt.fill_mode<upper>} -> !t
  return %d, %kept : !t, !t
}

// CHECK-LABEL: @accumulates_in_place
// CHECK-NEXT: mublaslt.matmul {{.*}} c(%[[C:[a-z0-9_]+]] : {{.*}}) outs(%[[C]] :
func.func @accumulates_in_place(%a: !t, %c: !t) -> !t {
  %d = mublaslt.matmul ins(%a, %a : !t, !t) c(%c : !t) outs(%c : !t) -> !t
  return %d : !t
}

// CHECK-LABEL: @permuted_c_is_not_overwritten
// CHECK-NEXT: %[[D:.*]] = memref.alloc()
// CHECK-NEXT: mublaslt.matmul {{.*}} outs(%[[D]] :
func.func @permuted_c_is_not_overwritten(%a: !t, %c: !t) -> !t {
  %d = mublaslt.matmul ins(%a, %a : !t, !t) c(%c : !t) outs(%c : !t) {permute_c = array<i64: 1, 0>} -> !t
  return %d : !t
}

// CHECK-LABEL: @input_is_not_overwritten
// CHECK-NEXT: %[[D:.*]] = memref.alloc()
// CHECK-NEXT: mublaslt.matmul {{.*}} outs(%[[D]] :
func.func @input_is_not_overwritten(%a: !t, %b: !t) -> !t {
  %d = mublaslt.matmul ins(%a, %b : !t, !t) c(%a : !t) outs(%a : !t) -> !t
  return %d : !t
}

// CHECK-LABEL: @outputs_get_their_own_buffers
// CHECK-NEXT: %[[D:.*]] = memref.alloc()
// CHECK-NEXT: %[[AUX:.*]] = memref.alloc()
// CHECK-NEXT: mublaslt.matmul {{.*}} outs(%[[D]] : memref<4x4xf32>) aux(%[[AUX]] :
func.func @outputs_get_their_own_buffers(%a: !t) -> (!t, !t) {
  %e = tensor.empty() : !t
  %r:2 = mublaslt.matmul ins(%a, %a : !t, !t) outs(%e : !t) aux(%e : !t) {epilogue = #mublaslt.epilogue<gelu_erf, aux>} -> !t, !t
  return %r#0, %r#1 : !t, !t
}

// CHECK-LABEL: @unused_aux_does_not_overwrite_d
// CHECK: mublaslt.matmul {{.*}} outs(%[[D:[a-z0-9_]+]] :
// CHECK-NOT: aux(%[[D]] :
// CHECK: return
func.func @unused_aux_does_not_overwrite_d(%a: !t) -> !t {
  %e = tensor.empty() : !t
  %r:2 = mublaslt.matmul ins(%a, %a : !t, !t) outs(%e : !t) aux(%e : !t) {epilogue = #mublaslt.epilogue<gelu_erf, aux>} -> !t, !t
  return %r#0 : !t
}

// CHECK-LABEL: @unused_d_does_not_overwrite_aux
// CHECK: mublaslt.matmul {{.*}} outs(%[[D:[a-z0-9_]+]] :
// CHECK-NOT: aux(%[[D]] :
// CHECK: return
func.func @unused_d_does_not_overwrite_aux(%a: !t) -> !t {
  %e = tensor.empty() : !t
  %r:2 = mublaslt.matmul ins(%a, %a : !t, !t) outs(%e : !t) aux(%e : !t) {epilogue = #mublaslt.epilogue<gelu_erf, aux>} -> !t, !t
  return %r#1 : !t
}

// CHECK-LABEL: @kernel_outs_never_alias_ins
// CHECK-NEXT: %[[R:.*]] = memref.alloc()
// CHECK-NEXT: mublaslt.launch {{.*}} outs(%[[R]] :
func.func @kernel_outs_never_alias_ins(%x: !t, %n: index) -> !t {
  %r = mublaslt.launch @kernel items(%n) group(%n) ins(%x, %n : !t, index) outs(%x : !t) -> !t
  return %r : !t
}

// CHECK-LABEL: @kernel_reads_outs
// CHECK-NEXT: %[[R:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %{{.*}}, %[[R]]
// CHECK-NEXT: mublaslt.launch {{.*}} outs(%[[R]] : memref<4x4xf32>) {reads_outs}
func.func @kernel_reads_outs(%x: !t, %n: index) -> (!t, !t) {
  %r = mublaslt.launch @kernel items(%n) group(%n) outs(%x : !t) {reads_outs} -> !t
  return %r, %x : !t, !t
}
