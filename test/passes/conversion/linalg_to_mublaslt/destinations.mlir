// Each of these bufferizes before the conversion, and so it must after it.
// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=require=lowered \
// RUN:   --one-shot-bufferize=bufferize-function-boundaries --canonicalize | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!s = tensor<5x5xf32>

// CHECK-LABEL: @filled_in_a_loop
// CHECK-NOT: memref.alloc
// CHECK: mublaslt.matmul {{.*}} outs(%arg2
// CHECK-NOT: memref.copy
func.func @filled_in_a_loop(%a: !a, %b: !b, %out: !d) -> !d {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %out) -> !d {
    %z = linalg.fill ins(%zero : f32) outs(%t : !d) -> !d
    %m = linalg.matmul ins(%a, %b : !a, !b) outs(%z : !d) -> !d
    scf.yield %m : !d
  }
  return %r : !d
}

// CHECK-LABEL: @dot_in_a_loop
// CHECK: mublaslt.matmul
func.func @dot_in_a_loop(%x: tensor<7xf32>, %sum: tensor<f32>) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %sum) -> tensor<f32> {
    %d = linalg.dot ins(%x, %x : tensor<7xf32>, tensor<7xf32>) outs(%t : tensor<f32>) -> tensor<f32>
    scf.yield %d : tensor<f32>
  }
  return %r : tensor<f32>
}

// The state is an operand, so D cannot lie there: the result is copied back.
// CHECK-LABEL: @recurrence
// CHECK: mublaslt.matmul {{.*}}relu
// CHECK: linalg.copy
func.func @recurrence(%w: !s, %state: !s) -> !s {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zeros = arith.constant dense<0.0> : !s
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %state) -> !s {
    %m = linalg.matmul ins(%t, %w : !s, !s) outs(%zeros : !s) -> !s
    %n = linalg.max ins(%m, %zeros : !s, !s) outs(%t : !s) -> !s
    scf.yield %n : !s
  }
  return %r : !s
}

// CHECK-LABEL: @epilogue_left_over
// CHECK: mublaslt.matmul
// CHECK: math.sin
func.func @epilogue_left_over(%a: !a, %b: !b, %bias: tensor<11xf32>, %out: !d) -> !d {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %out) -> !d {
    %m = linalg.matmul ins(%a, %b : !a, !b) outs(%t : !d) -> !d
    %n = linalg.generic {indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
                         iterator_types = ["parallel", "parallel"]} ins(%bias : tensor<11xf32>) outs(%m : !d) {
    ^bb0(%y: f32, %x: f32):
      %sum = arith.addf %x, %y : f32
      %sine = math.sin %sum : f32
      linalg.yield %sine : f32
    } -> !d
    scf.yield %n : !d
  }
  return %r : !d
}

// CHECK-LABEL: @transposed_result
// CHECK: mublaslt.matmul
func.func @transposed_result(%a: !a, %b: !b, %out: tensor<11x5xf32>) -> tensor<11x5xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zeros = arith.constant dense<0.0> : !d
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %out) -> tensor<11x5xf32> {
    %m = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !d) -> !d
    %n = linalg.transpose ins(%m : !d) outs(%t : tensor<11x5xf32>) permutation = [1, 0]
    scf.yield %n : tensor<11x5xf32>
  }
  return %r : tensor<11x5xf32>
}

// CHECK-LABEL: @tiles
// CHECK-NOT: memref.alloc
// CHECK: %[[TILE:.*]] = memref.subview %arg2
// CHECK: mublaslt.matmul {{.*}} outs(%[[TILE]]
func.func @tiles(%a: tensor<10x7xf32>, %b: !b, %out: tensor<10x11xf32>) -> tensor<10x11xf32> {
  %zero = arith.constant 0.0 : f32
  %r = scf.forall (%i) = (0) to (10) step (5) shared_outs(%t = %out) -> tensor<10x11xf32> {
    %rows = tensor.extract_slice %a[%i, 0] [5, 7] [1, 1] : tensor<10x7xf32> to !a
    %tile = tensor.extract_slice %t[%i, 0] [5, 11] [1, 1] : tensor<10x11xf32> to !d
    %z = linalg.fill ins(%zero : f32) outs(%tile : !d) -> !d
    %m = linalg.matmul ins(%rows, %b : !a, !b) outs(%z : !d) -> !d
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %m into %t[%i, 0] [5, 11] [1, 1] : !d into tensor<10x11xf32>
    }
  }
  return %r : tensor<10x11xf32>
}
