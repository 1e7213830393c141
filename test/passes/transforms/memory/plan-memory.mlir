// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-plan-memory | FileCheck %s

!m = memref<8x8xf32>

// Three buffers of 256 bytes take 512, since the first is dead when the third is made.
// CHECK-LABEL: @chain
// CHECK: %[[BLOCK:.*]] = memref.alloc() : memref<512xi8>
// CHECK-NEXT: arith.constant 0 : index
// CHECK-NEXT: memref.view %[[BLOCK]]
// CHECK: arith.constant 256 : index
// CHECK-NEXT: memref.view %[[BLOCK]]
// CHECK: arith.constant 0 : index
// CHECK-NEXT: memref.view %[[BLOCK]]
// CHECK: memref.dealloc %[[BLOCK]]
func.func @chain(%x: !m, %w: !m, %y: !m) {
  %first = memref.alloc() : !m
  mublaslt.matmul ins(%x, %w : !m, !m) outs(%first : !m)
  %second = memref.alloc() : !m
  mublaslt.matmul ins(%first, %w : !m, !m) outs(%second : !m)
  %third = memref.alloc() : !m
  mublaslt.matmul ins(%second, %w : !m, !m) outs(%third : !m)
  mublaslt.matmul ins(%third, %w : !m, !m) outs(%y : !m)
  return
}

// A buffer of dynamic size is freed after its last use, unless it is returned.
// CHECK-LABEL: @dynamic
// CHECK: linalg.tanh ins(%[[POWERS:[^ ]*]] :
// CHECK-NEXT: memref.dealloc %[[POWERS]]
// CHECK-NEXT: return
func.func @dynamic(%x: memref<?xf32>, %n: index) -> memref<?xf32> {
  %powers = memref.alloc(%n) : memref<?xf32>
  linalg.exp ins(%x : memref<?xf32>) outs(%powers : memref<?xf32>)
  %y = memref.alloc(%n) : memref<?xf32>
  linalg.tanh ins(%powers : memref<?xf32>) outs(%y : memref<?xf32>)
  return %y : memref<?xf32>
}

// -----

!huge = memref<1073741824x1073741824xf32>

func.func @too_large_together() {
  // expected-error @below {{and the arrays that live beside it are too large to address}}
  %x = memref.alloc() : !huge
  %y = memref.alloc() : !huge
  memref.copy %x, %y : !huge to !huge
  return
}
