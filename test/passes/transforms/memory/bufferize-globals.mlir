// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-bufferize-globals | FileCheck %s

// CHECK: memref.global "private" @state : memref<4xf32> = dense<0.0
ml_program.global private mutable @state(dense<0.0> : tensor<4xf32>) : tensor<4xf32>
// CHECK: memref.global "private" constant @step : memref<f32> = dense<2.0
ml_program.global private @step(2.0 : f32) : f32

// The load is a copy, so that the store after it does not change what is returned.
// CHECK-LABEL: @exchange
// CHECK: %[[STATE:.*]] = memref.get_global @state
// CHECK: memref.copy %[[STATE]], %[[COPY:[^ ]*]] :
// CHECK: %[[OLD:.*]] = bufferization.to_tensor %[[COPY]]
// CHECK: bufferization.materialize_in_destination
// CHECK: return %[[OLD]]
func.func @exchange(%new: tensor<4xf32>) -> tensor<4xf32> {
  %old = ml_program.global_load @state : tensor<4xf32>
  ml_program.global_store @state = %new : tensor<4xf32>
  return %old : tensor<4xf32>
}

// -----

// expected-error @below {{the global @rows is tensor<?xf32>, but must be a number or a tensor of static shape}}
ml_program.global private mutable @rows : tensor<?xf32>

// -----

// expected-error @below {{the global @weights must have an initial value of its own type, tensor<4xf32>}}
ml_program.global private @weights(#ml_program.extern<tensor<4xf32>>) : tensor<4xf32>
