// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt=remarks -verify-diagnostics | FileCheck %s

!a = tensor<5x7xf32>
!b = tensor<7x11xf32>
!d = tensor<5x11xf32>
!n = tensor<11xf32>
#same = affine_map<(m, n) -> (m, n)>
#columns = affine_map<(m, n) -> (n)>

// CHECK-LABEL: @two_results
// CHECK: %[[D:.*]] = mublaslt.matmul {{.*}} bias(%arg2
// CHECK: linalg.generic {{.*}} ins(%[[D]] : tensor<5x11xf32>) outs(%{{[0-9]+}} : tensor<5x11xf32>)
// CHECK: return %[[D]],
func.func @two_results(%a: !a, %b: !b, %bias: !n) -> (!d, !d) {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed bias; stopped at}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %1:2 = linalg.generic {indexing_maps = [#same, #columns, #same, #same],
      iterator_types = ["parallel", "parallel"]} ins(%0, %bias : !d, !n) outs(%zero, %zero : !d, !d) {
  ^bb0(%x: f32, %y: f32, %o: f32, %p: f32):
    %sum = arith.addf %x, %y : f32
    %sine = math.sin %sum : f32
    linalg.yield %sum, %sine : f32, f32
  } -> (!d, !d)
  return %1#0, %1#1 : !d, !d
}

// CHECK-LABEL: @mask_by_position
// CHECK: mublaslt.matmul {{.*}} {alpha = 2.0
// CHECK-NOT: arith.mulf
// CHECK: linalg.index
func.func @mask_by_position(%a: !a, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed alpha; stopped at}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %1 = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]} outs(%0 : !d) {
  ^bb0(%x: f32):
    %two = arith.constant 2.0 : f32
    %low = arith.constant -9.0 : f32
    %row = linalg.index 0 : index
    %column = linalg.index 1 : index
    %keep = arith.cmpi sge, %row, %column : index
    %scaled = arith.mulf %x, %two : f32
    %y = arith.select %keep, %scaled, %low : f32
    linalg.yield %y : f32
  } -> !d
  return %1 : !d
}

// Near miss: the two operands of the sum are different elements of the product.
// CHECK-LABEL: @added_to_its_transpose
// CHECK-NOT: c(%
// CHECK: arith.addf
!square = tensor<5x5xf32>
func.func @added_to_its_transpose(%a: !square, %b: !square) -> !square {
  %zero = arith.constant dense<0.0> : !square
  // expected-remark @below {{absorbed nothing}}
  %0 = linalg.matmul ins(%a, %b : !square, !square) outs(%zero : !square) -> !square
  %1 = linalg.transpose ins(%0 : !square) outs(%zero : !square) permutation = [1, 0]
  %2 = arith.addf %0, %1 : !square
  return %2 : !square
}

// CHECK-LABEL: @read_in_a_region
// CHECK: mublaslt.matmul
// CHECK: scf.if
// CHECK: arith.maximumf
func.func @read_in_a_region(%a: !a, %b: !b, %x: f32) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{absorbed nothing}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %test = arith.cmpf oeq, %x, %x : f32
  %1 = scf.if %test -> !d {
    %2 = arith.maximumf %0, %zero : !d
    scf.yield %2 : !d
  } else {
    scf.yield %0 : !d
  }
  return %1 : !d
}

// CHECK-LABEL: @sums_read_in_a_later_block
// CHECK: epilogue<bias_grad_b>
func.func private @sums_read_in_a_later_block(%x: tensor<7x5xf32>, %dy: !d, %c: !b) -> (!b, !n) {
  %start = arith.constant dense<0.0> : !n
  %sums = linalg.reduce { arith.addf } ins(%dy : !d) outs(%start : !n) dimensions = [0]
  // expected-remark @below {{absorbed c, bias_grad}}
  %0 = linalg.matmul ins(%x, %dy : tensor<7x5xf32>, !d) outs(%c : !b) -> !b
  cf.br ^next
^next:
  return %0, %sums : !b, !n
}

// Near miss: the call cannot supply sums that its own operand is made from.
// CHECK-LABEL: @sums_needed_first
// CHECK: linalg.reduce
func.func @sums_needed_first(%dy: !d) -> tensor<11x11xf32> {
  %start = arith.constant dense<0.0> : !n
  %sums = linalg.reduce { arith.addf } ins(%dy : !d) outs(%start : !n) dimensions = [0]
  %e = tensor.empty() : tensor<11x5xf32>
  %spread = linalg.broadcast ins(%sums : !n) outs(%e : tensor<11x5xf32>) dimensions = [1]
  %zero = arith.constant dense<0.0> : tensor<11x11xf32>
  // expected-remark @below {{absorbed nothing}}
  %0 = linalg.matmul ins(%spread, %dy : tensor<11x5xf32>, !d) outs(%zero : tensor<11x11xf32>) -> tensor<11x11xf32>
  return %0 : tensor<11x11xf32>
}

// CHECK-LABEL: @written_to_a_tile
// CHECK: %[[TILE:.*]] = tensor.extract_slice
// CHECK: mublaslt.matmul {{.*}} outs(%[[TILE]] :
func.func @written_to_a_tile(%a: !a, %b: !b, %whole: tensor<9x13xf32>) -> tensor<9x13xf32> {
  %c0 = arith.constant 0.0 : f32
  %tile = tensor.extract_slice %whole[1, 2] [5, 11] [1, 1] : tensor<9x13xf32> to !d
  %zero = linalg.fill ins(%c0 : f32) outs(%tile : !d) -> !d
  // expected-remark @below {{absorbed nothing}}
  %0 = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %1 = tensor.insert_slice %0 into %whole[1, 2] [5, 11] [1, 1] : !d into tensor<9x13xf32>
  return %1 : tensor<9x13xf32>
}

// The source transposes the result anyway, so the call may take the order that suits the bias.
// CHECK-LABEL: @bias_after_a_transpose
// CHECK: mublaslt.matmul {{.*}} bias(
!heads = tensor<2x3x5x4xf32>
func.func @bias_after_a_transpose(%w: tensor<7x3x4xf32>, %x: tensor<2x5x7xf32>, %bias: tensor<3x4xf32>) -> !heads {
  %zero = arith.constant dense<0.0> : tensor<3x4x2x5xf32>
  // expected-remark @below {{bias}}
  %0 = linalg.contract indexing_maps = [affine_map<(h, d, b, s, k) -> (k, h, d)>,
      affine_map<(h, d, b, s, k) -> (b, s, k)>, affine_map<(h, d, b, s, k) -> (h, d, b, s)>]
      ins(%w, %x : tensor<7x3x4xf32>, tensor<2x5x7xf32>) outs(%zero : tensor<3x4x2x5xf32>) -> tensor<3x4x2x5xf32>
  %e = tensor.empty() : !heads
  %1 = linalg.transpose ins(%0 : tensor<3x4x2x5xf32>) outs(%e : !heads) permutation = [2, 0, 3, 1]
  %bs = linalg.broadcast ins(%bias : tensor<3x4xf32>) outs(%e : !heads) dimensions = [0, 2]
  %2 = arith.addf %1, %bs : !heads
  return %2 : !heads
}

// CHECK-LABEL: @dynamic_drelu
// CHECK: epilogue<drelu>
!any = tensor<?x?xf32>
func.func @dynamic_drelu(%a: !any, %b: !any, %y: !any) -> !any {
  %c0 = arith.constant 0.0 : f32
  %zero = linalg.fill ins(%c0 : f32) outs(%y : !any) -> !any
  // expected-remark @below {{absorbed drelu}}
  %0 = linalg.matmul ins(%a, %b : !any, !any) outs(%zero : !any) -> !any
  %off = arith.cmpf ole, %y, %zero : !any
  %1 = arith.select %off, %zero, %0 : tensor<?x?xi1>, !any
  return %1 : !any
}

// CHECK-LABEL: @tiled_operands
// CHECK: mublaslt.matmul
func.func @tiled_operands(%a: tensor<2x3x4x5xf32>, %b: tensor<6x3x7x5xf32>, %c: tensor<2x6x4x7xf32>) -> tensor<2x6x4x7xf32> {
  // expected-remark @below {{lowered}}
  %0 = linalg.mmt4d ins(%a, %b : tensor<2x3x4x5xf32>, tensor<6x3x7x5xf32>) outs(%c : tensor<2x6x4x7xf32>) -> tensor<2x6x4x7xf32>
  return %0 : tensor<2x6x4x7xf32>
}

// CHECK-LABEL: @convolution_on_memrefs
// CHECK: mublaslt.matmul
// CHECK: memref.dealloc
func.func @convolution_on_memrefs(%x: memref<2x8x3xf32>, %w: memref<3x3x5xf32>, %y: memref<2x6x5xf32>) {
  // expected-remark @below {{absorbed c}}
  linalg.conv_1d_nwc_wcf ins(%x, %w : memref<2x8x3xf32>, memref<3x3x5xf32>) outs(%y : memref<2x6x5xf32>)
  return
}

// CHECK-LABEL: @zero_points_on_memrefs
// CHECK: mublaslt.matmul
func.func @zero_points_on_memrefs(%a: memref<?x7xi8>, %b: memref<7x11xi8>, %p: i32, %q: i32, %c: memref<?x11xi32>) {
  // expected-remark @below {{zero points}}
  linalg.quantized_matmul ins(%a, %b, %p, %q : memref<?x7xi8>, memref<7x11xi8>, i32, i32) outs(%c : memref<?x11xi32>)
  return
}

// No view of D has this order, so the call writes its own and a copy follows.
// CHECK-LABEL: @relu_after_an_unrelated_reshape_and_a_transpose
// CHECK: epilogue<relu>
// CHECK-NOT: arith.maximumf
// CHECK: return
func.func @relu_after_an_unrelated_reshape_and_a_transpose(%a: tensor<6x7xf32>, %b: tensor<7x4xf32>) -> tensor<6x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<6x4xf32>
  // expected-remark @below {{absorbed relu}}
  %0 = linalg.matmul ins(%a, %b : tensor<6x7xf32>, tensor<7x4xf32>) outs(%zero : tensor<6x4xf32>) -> tensor<6x4xf32>
  %1 = tensor.collapse_shape %0 [[0, 1]] : tensor<6x4xf32> into tensor<24xf32>
  %2 = tensor.expand_shape %1 [[0, 1]] output_shape [4, 6] : tensor<24xf32> into tensor<4x6xf32>
  %3 = linalg.transpose ins(%2 : tensor<4x6xf32>) outs(%zero : tensor<6x4xf32>) permutation = [1, 0]
  %4 = arith.maximumf %3, %zero : tensor<6x4xf32>
  return %4 : tensor<6x4xf32>
}
