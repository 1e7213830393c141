// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics \
// RUN:   --convert-mublaslt-to-runtime | FileCheck %s

// Sites of the same types share a support function, and each is described once.
// CHECK-LABEL: func.func @two_sites(
// CHECK-SAME: %[[X:.*]]: memref<5x7xf32>, %[[W:.*]]: memref<11x7xf32>, %[[B:.*]]: memref<11xf32>, %[[D:.*]]: memref<5x11xf32>)
// CHECK: %[[FIRST:.*]] = arith.constant 0 : i32
// CHECK: call @[[SUPPORT:mublaslt_matmul_[0-9]+]](%[[FIRST]], %[[X]], %[[W]], %[[D]], %[[B]])
// CHECK: %[[SECOND:.*]] = arith.constant 1 : i32
// CHECK: call @[[SUPPORT]](%[[SECOND]],
// CHECK-NOT: mublaslt.matmul
// CHECK: func.func private @[[SUPPORT]](
// CHECK: call @mublasltrt_matmul(
// CHECK: llvm.func internal @mublaslt_describe
// CHECK: call @mublasltrt_matmul_create(
// CHECK: call @mublasltrt_matmul_set(
// CHECK: call @mublasltrt_matmul_create(
// CHECK: llvm.mlir.constant(5.000000e-01 : f64)
// CHECK: call @mublasltrt_matmul_set_real(
// CHECK: llvm.mlir.global internal constant @mublaslt_descriptor
// CHECK: llvm.mlir.alias weak @mublaslt_module
// CHECK-NEXT: llvm.mlir.addressof @mublaslt_descriptor
func.func @two_sites(%x: memref<5x7xf32>, %w: memref<11x7xf32>, %b: memref<11xf32>, %d: memref<5x11xf32>) {
  mublaslt.matmul ins(%x, %w : memref<5x7xf32>, memref<11x7xf32>) bias(%b : memref<11xf32>)
      outs(%d : memref<5x11xf32>) {transpose_b, epilogue = #mublaslt.epilogue<bias, relu>}
  mublaslt.matmul ins(%x, %w : memref<5x7xf32>, memref<11x7xf32>) bias(%b : memref<11xf32>)
      outs(%d : memref<5x11xf32>) {transpose_b, alpha = 0.5, epilogue = #mublaslt.epilogue<bias>}
  return
}

// -----

// An op on tensors gets buffers, and the ops around it stay as they are.
// CHECK-LABEL: func.func @on_tensors(
// CHECK: bufferization.to_buffer
// CHECK: %[[D:.*]] = memref.alloc(%{{.*}}) : memref<?x11xf32>
// CHECK: call @mublaslt_matmul_{{.*}}, %[[D]])
// CHECK: %[[RESULT:.*]] = bufferization.to_tensor %[[D]] restrict writable
// CHECK: math.exp %[[RESULT]] : tensor<?x11xf32>
func.func @on_tensors(%x: tensor<?x7xf32>, %w: tensor<7x11xf32>, %e: tensor<?x11xf32>) -> tensor<?x11xf32> {
  %d = mublaslt.matmul ins(%x, %w : tensor<?x7xf32>, tensor<7x11xf32>)
      outs(%e : tensor<?x11xf32>) -> tensor<?x11xf32>
  %y = math.exp %d : tensor<?x11xf32>
  return %y : tensor<?x11xf32>
}

// -----

// CHECK-LABEL: func.func @nothing_to_lower
// CHECK-NOT: mublaslt_module
func.func @nothing_to_lower(%x: f32) -> f32 {
  return %x : f32
}

// -----

!m = memref<4x4xf32>

func.func @structured(%a: !m, %b: !m, %d: !m) {
  // expected-error @below {{the runtime has no call for mublaslt.symm; run --mublaslt-expand-structured first}}
  mublaslt.symm ins(%a, %b : !m, !m) outs(%d : !m)
  return
}

// -----

!m = memref<4x4xf32>

// expected-error @below {{the module defines @mublaslt_module, so it is already lowered to runtime calls}}
module {
  llvm.mlir.global constant @mublaslt_module() : i32 {
    %zero = llvm.mlir.zero : i32
    llvm.return %zero : i32
  }
  func.func @second_step(%a: !m, %b: !m, %d: !m) {
    mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
    return
  }
}

// -----

!m = memref<4x4xf32>

// expected-error @below {{the name @mublaslt_module is reserved for the runtime}}
module {
  func.func @mublaslt_module(%a: !m, %b: !m, %d: !m) {
    mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
    return
  }
}
