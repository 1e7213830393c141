// output = (h @ w) / 2, on tensors. The lowering gives it arguments for the stream, the device and the status.
//
// RUN: %opt %s --pass-pipeline='builtin.module(convert-linalg-to-mublaslt{target=musa})' | FileCheck %s
// CHECK: mublaslt.matmul {{.*}}alpha = 5.000000e-01
// CHECK-NOT: linalg.

!y = tensor<4x4xf32>

func.func @output(%h: tensor<4x16xf32>, %w: tensor<16x4xf32>, %y: memref<4x4xf32>) attributes {llvm.emit_c_interface} {
  %zeros = arith.constant dense<0.0> : !y
  %halves = arith.constant dense<0.5> : !y
  %destination = bufferization.to_tensor %y restrict writable : memref<4x4xf32> to !y
  %product = linalg.matmul ins(%h, %w : tensor<4x16xf32>, tensor<16x4xf32>) outs(%zeros : !y) -> !y
  %half = linalg.mul ins(%product, %halves : !y, !y) outs(%destination : !y) -> !y
  bufferization.materialize_in_destination %half in writable %y : (!y, memref<4x4xf32>) -> ()
  return
}
