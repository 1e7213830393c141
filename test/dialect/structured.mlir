// RUN: mublaslt-opt %s | mublaslt-opt --mlir-print-op-generic | mublaslt-opt | FileCheck %s
// RUN: mublaslt-opt %s --one-shot-bufferize=bufferize-function-boundaries | FileCheck %s --check-prefix=BUFFERS
// RUN: mublaslt-opt %s --mublaslt-expand-structured | FileCheck %s --check-prefix=EXPANDED
// RUN: not mublaslt-opt %s --convert-mublaslt-to-runtime 2>&1 | FileCheck %s --check-prefix=EARLY

// EARLY: the runtime has no call for mublaslt.trsm; run --mublaslt-expand-structured first

!a = tensor<7x7xf32>
!b = tensor<5x7xf32>

// CHECK: mublaslt.trsm ins(%arg0, %arg1 : tensor<7x7xf32>, tensor<5x7xf32>) alpha(%arg2 : f32) outs(%arg1 : tensor<5x7xf32>)
// CHECK-SAME: {right, transpose, unit_diagonal, upper} -> tensor<5x7xf32>
// BUFFERS: mublaslt.trsm ins({{.*}} : memref<7x7xf32
// EXPANDED: scf.for
// EXPANDED: mublaslt.matmul
// EXPANDED: scf.for
// EXPANDED: mublaslt.matmul
func.func @trsm(%a: !a, %b: !b, %alpha: f32) -> !b {
  %d = mublaslt.trsm ins(%a, %b : !a, !b) alpha(%alpha : f32) outs(%b : !b)
      {right, upper, transpose, unit_diagonal} -> !b
  return %d : !b
}

// CHECK: mublaslt.symm ins(%arg0, %arg1 : {{.*}}) c(%arg2 : tensor<5x7xf32>) beta(%arg3 : f32) outs(%arg2 : tensor<5x7xf32>) {right, upper}
// BUFFERS: mublaslt.symm ins({{.*}} : memref<7x7xf32
// EXPANDED: @symm
// EXPANDED: %[[FULL:.*]] = linalg.generic
// EXPANDED: mublaslt.matmul ins(%arg1, %[[FULL]] : {{.*}}) c(%arg2 : tensor<5x7xf32>) beta(%arg3 : f32)
func.func @symm(%a: !a, %b: !b, %c: !b, %beta: f32) -> !b {
  %d = mublaslt.symm ins(%a, %b : !a, !b) c(%c : !b) beta(%beta : f32) outs(%c : !b) {right, upper} -> !b
  return %d : !b
}

// CHECK: mublaslt.dgmm ins(%arg0, %arg1 : memref<?xf64>, memref<5x?xf64>) outs(%arg1 : memref<5x?xf64>)
// EXPANDED: @dgmm
// EXPANDED: cf.assert {{.*}}the sizes of axis 0 of a and axis 0 of b disagree
// EXPANDED: linalg.generic
func.func @dgmm(%a: memref<?xf64>, %b: memref<5x?xf64>) {
  mublaslt.dgmm ins(%a, %b : memref<?xf64>, memref<5x?xf64>) outs(%b : memref<5x?xf64>)
  return
}
