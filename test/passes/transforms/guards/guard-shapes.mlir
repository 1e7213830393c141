// RUN: mublaslt-opt %s --split-input-file --mublaslt-guard-shapes | FileCheck %s

// Only K is dynamic, so only K is checked.
// CHECK-LABEL: @product
// CHECK-SAME: (%[[A:.*]]: tensor<5x?xf32>, %[[B:.*]]: tensor<?x3xf32>,
// CHECK-DAG: %[[K_OF_A:.*]] = tensor.dim %[[A]],
// CHECK-DAG: %[[K_OF_B:.*]] = tensor.dim %[[B]],
// CHECK: %[[AGREE:.*]] = arith.cmpi eq, %[[K_OF_A]], %[[K_OF_B]]
// CHECK-NEXT: cf.assert %[[AGREE]], "{{.*}}matmul: the sizes of axis 1 of operand 0 and axis 0 of operand 1 disagree"
// CHECK-NEXT: linalg.matmul
func.func @product(%a: tensor<5x?xf32>, %b: tensor<?x3xf32>, %c: tensor<5x3xf32>) -> tensor<5x3xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<5x?xf32>, tensor<?x3xf32>) outs(%c : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %d : tensor<5x3xf32>
}

// -----

// CHECK-LABEL: @views
// CHECK: cf.assert {{.*}}cast does not hold: axis 0 must have size 8"
// CHECK-NEXT: tensor.cast
// CHECK: cf.assert {{.*}}extract_slice: the slice is out of range on axis 0"
// CHECK-NEXT: tensor.extract_slice
func.func @views(%x: tensor<?xf32>, %at: index) -> tensor<2xf32> {
  %known = tensor.cast %x : tensor<?xf32> to tensor<8xf32>
  %part = tensor.extract_slice %known[%at] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %part : tensor<2xf32>
}

// -----

// A size always agrees with itself.
// CHECK-LABEL: @one_source
// CHECK-NOT: cf.assert
// CHECK: return
func.func @one_source(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.exp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
