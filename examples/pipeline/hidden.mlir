// hidden = x @ w + b, on memrefs, in a chain of tokens that begins with the caller's stream.
//
// RUN: %opt %s --pass-pipeline='builtin.module(func.func(convert-linalg-to-mublaslt{target=musa}))' | FileCheck %s
// CHECK: gpu.memcpy
// CHECK-NEXT: mublaslt.matmul {{.*}}#mublaslt.epilogue<bias>
// CHECK-NEXT: return

func.func @hidden(%input: memref<4x8xf32>, %x: memref<4x8xf32>, %w: memref<8x16xf32>, %b: memref<16xf32>,
                  %h: memref<4x16xf32>, %stream: !gpu.async.token) -> !gpu.async.token
    attributes {llvm.emit_c_interface} {
  %uploaded = gpu.memcpy async [%stream] %x, %input : memref<4x8xf32>, memref<4x8xf32>
  linalg.broadcast ins(%b : memref<16xf32>) outs(%h : memref<4x16xf32>) dimensions = [0]
  linalg.matmul ins(%x, %w : memref<4x8xf32>, memref<8x16xf32>) outs(%h : memref<4x16xf32>)
  return %uploaded : !gpu.async.token
}
