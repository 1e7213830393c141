// RUN: mublaslt-opt %s --mublaslt-guard-scalars | FileCheck %s

// The comparison is unsigned, so it refuses a negative index too.
// CHECK-LABEL: @load
// CHECK-SAME: %[[AT:[^:]*]]: index
// CHECK: %[[INSIDE:.*]] = arith.cmpi ult, %[[AT]],
// CHECK-NEXT: cf.assert %[[INSIDE]], "{{.*}}an index is out of range on axis 0"
// CHECK-NEXT: memref.load
func.func @load(%at: index, %x: memref<?xf32>) -> f32 {
  %y = memref.load %x[%at] : memref<?xf32>
  return %y : f32
}

// CHECK-LABEL: @axis
// CHECK: cf.assert {{.*}}the axis must be below 2"
// CHECK-NEXT: memref.dim
func.func @axis(%x: memref<?x?xf32>, %axis: index) -> index {
  %size = memref.dim %x, %axis : memref<?x?xf32>
  return %size : index
}

// CHECK-LABEL: @signed_division
// CHECK: cf.assert {{.*}}division by zero"
// CHECK: cf.assert {{.*}}the quotient overflows"
// CHECK-NEXT: arith.divsi
func.func @signed_division(%x: i32, %y: i32) -> i32 {
  %quotient = arith.divsi %x, %y : i32
  return %quotient : i32
}

// CHECK-LABEL: @constant_divisor
// CHECK-NOT: cf.assert
// CHECK: arith.divsi
func.func @constant_divisor(%x: i32) -> i32 {
  %three = arith.constant 3 : i32
  %quotient = arith.divsi %x, %three : i32
  return %quotient : i32
}
