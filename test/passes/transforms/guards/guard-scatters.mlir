// RUN: mublaslt-opt %s --mublaslt-guard-scatters | FileCheck %s

// The one check comes first, with what its indices are computed from.
// CHECK-LABEL: func @shared
// CHECK-NOT: math.exp
// CHECK: %[[TABLE:.*]] = arith.addi
// CHECK-NOT: math.exp
// CHECK: linalg.generic {{.*}} ins(%[[TABLE]] : {{.*}} {mublaslt.early}
// CHECK: cf.assert {{.*}} an index is out of range on axis 0
// CHECK: math.exp
// CHECK-NOT: cf.assert
// CHECK-COUNT-2: tensor.scatter {{.*}} {mublaslt.skips_outside}
func.func @shared(%k: tensor<9x4xf32>, %v: tensor<9x4xf32>, %x: tensor<2x4xf32>, %i: tensor<2x1xi64>)
    -> (tensor<9x4xf32>, tensor<9x4xf32>) {
  %rows = math.exp %x : tensor<2x4xf32>
  %table = arith.addi %i, %i : tensor<2x1xi64>
  %a = tensor.scatter %rows into %k[%table] scatter_dims([0]) unique
      : (tensor<2x4xf32>, tensor<9x4xf32>, tensor<2x1xi64>) -> tensor<9x4xf32>
  %b = tensor.scatter %rows into %v[%table] scatter_dims([0]) unique
      : (tensor<2x4xf32>, tensor<9x4xf32>, tensor<2x1xi64>) -> tensor<9x4xf32>
  return %a, %b : tensor<9x4xf32>, tensor<9x4xf32>
}

// What reads memory stays where it is.
// CHECK-LABEL: func @loaded
// CHECK-NEXT: memref.store
// CHECK: cf.assert
// CHECK: tensor.scatter
func.func @loaded(%k: tensor<9xf32>, %x: tensor<1xf32>, %m: memref<i64>, %n: i64) -> tensor<9xf32> {
  memref.store %n, %m[] : memref<i64>
  %i = memref.load %m[] : memref<i64>
  %table = tensor.from_elements %i : tensor<1x1xi64>
  %a = tensor.scatter %x into %k[%table] scatter_dims([0]) unique
      : (tensor<1xf32>, tensor<9xf32>, tensor<1x1xi64>) -> tensor<9xf32>
  return %a : tensor<9xf32>
}
