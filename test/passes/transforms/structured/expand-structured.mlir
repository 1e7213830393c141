// RUN: mublaslt-opt %s --mublaslt-expand-structured | FileCheck %s

!a = tensor<12x12xf32>
!b = tensor<12x3xf32>

// A diagonal needs no product. Its length is dynamic here, so it is checked.
// CHECK-LABEL: @diagonal
// CHECK: cf.assert {{.*}}dgmm: the sizes of axis 0 of a and axis 0 of b disagree"
// CHECK: linalg.generic
// CHECK: arith.mulf
// CHECK-NOT: mublaslt.
func.func @diagonal(%a: tensor<?xf32>, %b: !b, %d: !b) -> !b {
  %r = mublaslt.dgmm ins(%a, %b : tensor<?xf32>, !b) outs(%d : !b) -> !b
  return %r : !b
}

// The stored triangle is mirrored, and the rest is a plain product.
// CHECK-LABEL: @symmetric
// CHECK: %[[WHOLE:.*]] = linalg.generic
// CHECK: mublaslt.matmul ins(%[[WHOLE]],
// CHECK-NOT: mublaslt.
func.func @symmetric(%a: !a, %b: !b, %d: !b) -> !b {
  %r = mublaslt.symm ins(%a, %b : !a, !b) outs(%d : !b) -> !b
  return %r : !b
}

// Each step of the substitution subtracts a product, and divides by the diagonal.
// CHECK-LABEL: @triangular
// CHECK: scf.for
// CHECK-DAG: mublaslt.matmul
// CHECK-DAG: arith.divf
// CHECK-NOT: mublaslt.trsm
func.func @triangular(%a: !a, %b: !b, %d: !b) -> !b {
  %r = mublaslt.trsm ins(%a, %b : !a, !b) outs(%d : !b) -> !b
  return %r : !b
}
