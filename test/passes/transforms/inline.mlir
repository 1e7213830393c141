// RUN: mublaslt-opt %s --mublaslt-inline | FileCheck %s

// CHECK-NOT: @relu
func.func private @relu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %y = arith.maximumf %x, %zero : tensor<4xf32>
  return %y : tensor<4xf32>
}

// Upstream's inliner would also canonicalize, and so drop the unused op.
// CHECK-LABEL: @main
// CHECK-NEXT: math.exp
// CHECK-NOT: call
// CHECK: %[[Y:.*]] = arith.maximumf
// CHECK-NEXT: return %[[Y]]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %unused = math.exp %x : tensor<4xf32>
  %y = call @relu(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
