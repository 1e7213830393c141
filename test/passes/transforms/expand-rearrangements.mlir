// RUN: mublaslt-opt %s --mublaslt-expand-rearrangements | FileCheck %s

// Each element of the result says where it comes from, so a kernel can fuse it with its readers.
// CHECK-LABEL: @pack
// CHECK-SAME: (%[[X:.*]]: tensor<7xf32>, %[[PADDING:.*]]: f32,
// CHECK: tensor.generate
// CHECK: %[[ELEMENT:.*]] = tensor.extract %[[X]][
// CHECK: arith.select %{{.*}}, %[[ELEMENT]], %[[PADDING]]
func.func @pack(%x: tensor<7xf32>, %padding: f32, %out: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = linalg.pack %x padding_value(%padding : f32) inner_dims_pos = [0] inner_tiles = [4]
      into %out : tensor<7xf32> -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @unpack
// CHECK: tensor.generate
// CHECK: %[[TILE:.*]] = arith.divui
// CHECK: %[[WITHIN:.*]] = arith.remui
// CHECK: tensor.extract %{{.*}}[%[[TILE]], %[[WITHIN]]]
func.func @unpack(%x: tensor<2x4xf32>, %out: tensor<7xf32>) -> tensor<7xf32> {
  %y = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [4] into %out : tensor<2x4xf32> -> tensor<7xf32>
  return %y : tensor<7xf32>
}

// CHECK-LABEL: @gather
// CHECK-SAME: (%[[TABLE:.*]]: tensor<9x4xf32>, %[[ROWS:.*]]: tensor<3x1xindex>)
// CHECK: tensor.generate
// CHECK: %[[ROW:.*]] = tensor.extract %[[ROWS]][
// CHECK: tensor.extract %[[TABLE]][%[[ROW]],
func.func @gather(%table: tensor<9x4xf32>, %rows: tensor<3x1xindex>) -> tensor<3x4xf32> {
  %y = tensor.gather %table[%rows] gather_dims([0]) : (tensor<9x4xf32>, tensor<3x1xindex>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: @change_of_sign
// CHECK-NEXT: tensor.bitcast %{{.*}} : tensor<4xui8> to tensor<4xi8>
func.func @change_of_sign(%x: tensor<4xui8>) -> tensor<4xi8> {
  %y = builtin.unrealized_conversion_cast %x : tensor<4xui8> to tensor<4xi8>
  return %y : tensor<4xi8>
}

// CHECK-LABEL: @change_of_width
// CHECK-NEXT: unrealized_conversion_cast
func.func @change_of_width(%x: tensor<4xui8>) -> tensor<4xi16> {
  %y = builtin.unrealized_conversion_cast %x : tensor<4xui8> to tensor<4xi16>
  return %y : tensor<4xi16>
}
