// MLIR runs the pass on these modules from several threads. Each keeps its name, its attributes, its
// resources and the ops that we do not know.
// RUN: mublaslt-opt %s --allow-unregistered-dialect \
// RUN:     --pass-pipeline='builtin.module(builtin.module(convert-linalg-to-mublaslt))' | FileCheck %s

!t = tensor<2x2xf32>

// CHECK: module @first attributes {{.*}}user.note = "kept"
// CHECK: dense_resource<[[WEIGHT:[a-z0-9_]+]]>
// CHECK: mublaslt.matmul
module @first attributes {user.note = "kept"} {
  func.func @main(%x: !t) -> !t {
    %w = arith.constant dense_resource<weight> : !t
    %d = linalg.matmul ins(%x, %w : !t, !t) outs(%x : !t) -> !t
    return %d : !t
  }
}

// CHECK: module @second
// CHECK: %[[D:.*]] = mublaslt.matmul
// CHECK: "user.print"(%[[D]]) <{style = #user.style<bold>}> : (tensor<2x2xf32>) -> !user.token
module @second {
  func.func @main(%x: !t) {
    %d = linalg.matmul ins(%x, %x : !t, !t) outs(%x : !t) -> !t
    %token = "user.print"(%d) <{style = #user.style<bold>}> : (!t) -> !user.token
    return
  }
}

// CHECK: [[WEIGHT]]: "0x040000000000803F000000400000404000008040"
{-# dialect_resources: {builtin: {weight: "0x040000000000803F000000400000404000008040"}} #-}
