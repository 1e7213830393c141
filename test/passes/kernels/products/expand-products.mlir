// RUN: mublaslt-opt %s --mublaslt-start-report --convert-linalg-to-mublaslt \
// RUN:   --mublaslt-expand-products | FileCheck %s

// Two rows are spelled out, with the product step of their kernel.
// CHECK-LABEL: @few_rows
// CHECK-NOT: mublaslt.matmul
// CHECK: linalg.generic {{.*}}"reduction"{{.*}}mublaslt.product_step = "narrow"
func.func @few_rows(%x: tensor<2x64xf32>, %codes: tensor<64x48xi8>, %c: tensor<2x48xf32>)
    -> tensor<2x48xf32> {
  %w = arith.sitofp %codes : tensor<64x48xi8> to tensor<64x48xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x64xf32>, tensor<64x48xf32>)
      outs(%c : tensor<2x48xf32>) -> tensor<2x48xf32>
  return %y : tensor<2x48xf32>
}

// Many rows call the library on each block of widened weights.
// CHECK-LABEL: @many_rows
// CHECK: scf.for
// CHECK: %[[BLOCK:.*]] = mublaslt.launch {{.*}} -> tensor<4096x1024xf32>
// CHECK: mublaslt.matmul ins(%{{.*}}, %[[BLOCK]] :
func.func @many_rows(%x: tensor<99x4096xf32>, %codes: tensor<4096x4096xi8>, %c: tensor<99x4096xf32>)
    -> tensor<99x4096xf32> {
  %w = arith.sitofp %codes : tensor<4096x4096xi8> to tensor<4096x4096xf32>
  %y = linalg.matmul ins(%x, %w : tensor<99x4096xf32>, tensor<4096x4096xf32>)
      outs(%c : tensor<99x4096xf32>) -> tensor<99x4096xf32>
  return %y : tensor<99x4096xf32>
}

// CHECK-LABEL: @by_hand
// CHECK: mublaslt.matmul
func.func @by_hand(%x: tensor<1x512xf32>, %w: tensor<512x512xf32>) -> tensor<1x512xf32> {
  %e = tensor.empty() : tensor<1x512xf32>
  %y = mublaslt.matmul ins(%x, %w : tensor<1x512xf32>, tensor<512x512xf32>)
      outs(%e : tensor<1x512xf32>) {transpose_b} -> tensor<1x512xf32>
  return %y : tensor<1x512xf32>
}
