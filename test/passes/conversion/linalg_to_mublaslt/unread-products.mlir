// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics \
// RUN:   --allow-unregistered-dialect | FileCheck %s

// CHECK-NOT: mublaslt.matmul

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#d = affine_map<(m, n, k) -> (m, n)>
#sparse = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>

func.func @sparse(%a: tensor<5x7xf32, #sparse>, %b: !b, %d: !d) -> !d {
  // expected-remark @below {{not lowered: encoded_tensor}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xf32, #sparse>, !b) outs(%d : !d) -> !d
  return %0 : !d
}

func.func @on_vectors(%a: vector<5x7xf32>, %b: vector<7x11xf32>, %d: vector<5x11xf32>) -> vector<5x11xf32> {
  // expected-remark @below {{not lowered: unsupported_op (vector.contract)}}
  %0 = vector.contract {indexing_maps = [#a, #b, #d], iterator_types = ["parallel", "parallel", "reduction"]}
      %a, %b, %d : vector<5x7xf32>, vector<7x11xf32> into vector<5x11xf32>
  return %0 : vector<5x11xf32>
}

func.func @in_tosa(%a: tensor<1x5x7xf32>, %b: tensor<1x7x11xf32>, %z: tensor<1xf32>) -> tensor<1x5x11xf32> {
  // expected-remark @below {{not lowered: unsupported_op (tosa.matmul)}}
  %0 = tosa.matmul %a, %b, %z, %z : (tensor<1x5x7xf32>, tensor<1x7x11xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x5x11xf32>
  return %0 : tensor<1x5x11xf32>
}

func.func @convolution_in_tosa(%x: tensor<1x3x7x7xf32>, %w: tensor<11x1x7x7xf32>, %z: tensor<1xf32>) -> tensor<1x3x1x11xf32> {
  // expected-remark @below {{not lowered: unsupported_op (tosa.conv2d)}}
  %0 = tosa.conv2d %x, %w, %z, %z, %z {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
      : (tensor<1x3x7x7xf32>, tensor<11x1x7x7xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x1x11xf32>
  return %0 : tensor<1x3x1x11xf32>
}

func.func @in_an_unknown_dialect(%a: !a, %b: !b) -> !d {
  // expected-remark @below {{not lowered: unsupported_op (stablehlo.dot_general)}}
  %0 = "stablehlo.dot_general"(%a, %b) : (!a, !b) -> !d
  // Near miss: its name only begins like a convolution's.
  %1 = "stablehlo.convert"(%0) : (!d) -> !d
  return %1 : !d
}

func.func @two_results(%a: !a, %b: !b, %d: !d) -> (!d, !d) {
  // expected-remark @below {{not lowered: unsupported_op}}
  %0:2 = linalg.generic {indexing_maps = [#a, #b, #d, #d], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : !a, !b) outs(%d, %d : !d, !d) {
  ^bb0(%x: f32, %y: f32, %sum: f32, %most: f32):
    %term = arith.mulf %x, %y : f32
    %new_sum = arith.addf %sum, %term : f32
    %new_most = arith.maximumf %most, %term : f32
    linalg.yield %new_sum, %new_most : f32, f32
  } -> (!d, !d)
  return %0#0, %0#1 : !d, !d
}

func.func @gathered_operand(%a: !a, %b: !b, %d: !d) -> !d {
  // expected-remark @below {{not lowered: unsupported_op}}
  %0 = linalg.generic {indexing_maps = [#a, #d], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a : !a) outs(%d : !d) {
  ^bb0(%x: f32, %sum: f32):
    %n = linalg.index 1 : index
    %k = linalg.index 2 : index
    %y = tensor.extract %b[%k, %n] : !b
    %term = arith.mulf %x, %y : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> !d
  return %0 : !d
}

func.func @on_booleans(%a: tensor<5x7xi1>, %b: tensor<7x11xi1>, %d: tensor<5x11xi1>) -> tensor<5x11xi1> {
  // expected-remark @below {{not lowered: unsupported_op}}
  %0 = linalg.matmul ins(%a, %b : tensor<5x7xi1>, tensor<7x11xi1>) outs(%d : tensor<5x11xi1>) -> tensor<5x11xi1>
  return %0 : tensor<5x11xi1>
}

// Near miss: a sum of squares is no matrix product.
func.func @norm(%a: !a, %d: tensor<5xf32>) -> tensor<5xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>], iterator_types = ["parallel", "reduction"]}
      ins(%a : !a) outs(%d : tensor<5xf32>) {
  ^bb0(%x: f32, %sum: f32):
    %term = arith.mulf %x, %x : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

gpu.module @kernels {
  gpu.func @tile(%a: memref<5x7xf32>, %b: memref<7x11xf32>, %d: memref<5x11xf32>) kernel {
    // expected-remark @below {{not lowered: inside_kernel}}
    linalg.matmul ins(%a, %b : memref<5x7xf32>, memref<7x11xf32>) outs(%d : memref<5x11xf32>)
    gpu.return
  }
}
