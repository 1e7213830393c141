// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize --cse | FileCheck %s

// Each tile gets its part of the bias, and keeps the epilogue.
// CHECK-LABEL: @layer
// CHECK: scf.for %[[M:[a-z0-9]+]] =
// CHECK: scf.for %[[N:[a-z0-9]+]] =
// CHECK-DAG: %[[A:.*]] = tensor.extract_slice %arg0[%[[M]], 0] [4, 7]
// CHECK-DAG: %[[B:.*]] = tensor.extract_slice %arg1[%[[N]], 0] [5, 7]
// CHECK-DAG: %[[BIAS:.*]] = tensor.extract_slice %arg2[%[[N]]] [5]
// CHECK: mublaslt.matmul ins(%[[A]], %[[B]] {{.*}} bias(%[[BIAS]] {{.*}}<bias, relu>{{.*}} -> tensor<4x5xf32>
func.func @layer(%x: tensor<8x7xf32>, %w: tensor<15x7xf32>, %b: tensor<15xf32>, %e: tensor<8x15xf32>) -> tensor<8x15xf32> {
  %d = mublaslt.matmul ins(%x, %w : tensor<8x7xf32>, tensor<15x7xf32>) bias(%b : tensor<15xf32>)
      outs(%e : tensor<8x15xf32>) {transpose_b, epilogue = #mublaslt.epilogue<bias, relu>} -> tensor<8x15xf32>
  return %d : tensor<8x15xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["mublaslt.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled:3 = transform.structured.tile_using_for %op tile_sizes [4, 5]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----

// It is fused, as a producer, into its consumer's loop.
// CHECK-LABEL: @producer
// CHECK: scf.for
// CHECK: mublaslt.matmul {{.*}} -> tensor<4x15xf32>
// CHECK: linalg.exp
func.func @producer(%x: tensor<8x7xf32>, %w: tensor<7x15xf32>, %e: tensor<8x15xf32>) -> tensor<8x15xf32> {
  %f = tensor.empty() : tensor<8x15xf32>
  %d = mublaslt.matmul ins(%x, %w : tensor<8x7xf32>, tensor<7x15xf32>) outs(%f : tensor<8x15xf32>) -> tensor<8x15xf32>
  %y = linalg.exp ins(%d : tensor<8x15xf32>) outs(%e : tensor<8x15xf32>) -> tensor<8x15xf32>
  return %y : tensor<8x15xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["linalg.exp"]} in %root : (!transform.any_op) -> !transform.any_op
    %fused:2 = transform.structured.fuse %op tile_sizes [4, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
