// DEFINE: %{steps} = grep -E "func.func|mublaslt.(launch|matmul)|= linalg|extract_slice|cf.assert|return"
// RUN: mublaslt-opt %s --mublaslt-outline-kernels=target=host | %{steps} | FileCheck %s
// RUN: mublaslt-opt %s --mublaslt-outline-kernels=target=musa | %{steps} | FileCheck %s

// CHECK-LABEL: func @through_layouts
// CHECK-SAME: (%[[X:.*]]: tensor<6x20xf32>)
// CHECK-NEXT: mublaslt.launch {{.*}} ins(%[[X]] : tensor<6x20xf32>)
// CHECK-NEXT: return
func.func @through_layouts(%x: tensor<6x20xf32>) -> tensor<5x6x2xf32> {
  %powers = math.exp %x : tensor<6x20xf32>
  %heads = tensor.expand_shape %powers [[0], [1, 2]] output_shape [6, 5, 4] : tensor<6x20xf32> into tensor<6x5x4xf32>
  %half = tensor.extract_slice %heads[0, 0, 2] [6, 5, 2] [1, 1, 1] : tensor<6x5x4xf32> to tensor<6x5x2xf32>
  %empty = tensor.empty() : tensor<5x6x2xf32>
  %y = linalg.transpose ins(%half : tensor<6x5x2xf32>) outs(%empty : tensor<5x6x2xf32>) permutation = [1, 0, 2]
  return %y : tensor<5x6x2xf32>
}

// The sum, its statistics and the normalized rows all leave one kernel.
// CHECK-LABEL: func @residual_and_norm
// CHECK-NEXT: %{{.*}}:3 = mublaslt.launch
// CHECK-NEXT: return
func.func @residual_and_norm(%a: tensor<6x20xf32>, %b: tensor<6x20xf32>) -> (tensor<6x20xf32>, tensor<6xf32>, tensor<6x20xf32>) {
  %sum = arith.addf %a, %b : tensor<6x20xf32>
  %squares = arith.mulf %sum, %sum : tensor<6x20xf32>
  %zeros = arith.constant dense<0.0> : tensor<6xf32>
  %total = linalg.reduce { arith.addf } ins(%squares : tensor<6x20xf32>) outs(%zeros : tensor<6xf32>) dimensions = [1]
  %scale = math.rsqrt %total : tensor<6xf32>
  %scales = linalg.broadcast ins(%scale : tensor<6xf32>) outs(%a : tensor<6x20xf32>) dimensions = [1]
  %y = arith.mulf %sum, %scales : tensor<6x20xf32>
  return %sum, %scale, %y : tensor<6x20xf32>, tensor<6xf32>, tensor<6x20xf32>
}

// CHECK-LABEL: func @dynamic_softmax
// CHECK-NEXT: cf.assert {{.*}} sizes on axis 0 disagree
// CHECK-NEXT: cf.assert {{.*}} sizes on axis 1 disagree
// CHECK-NEXT: mublaslt.launch
// CHECK-NEXT: return
func.func @dynamic_softmax(%x: tensor<?x?xf32>, %mask: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %masked = arith.addf %x, %mask : tensor<?x?xf32>
  %y = linalg.softmax dimension(1) ins(%masked : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK-LABEL: func @siblings
// CHECK-NEXT: %{{.*}}:2 = mublaslt.launch
// CHECK-NEXT: return
func.func @siblings(%x: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %sines = math.sin %x : tensor<64xf32>
  %cosines = math.cos %x : tensor<64xf32>
  return %sines, %cosines : tensor<64xf32>, tensor<64xf32>
}

// CHECK-LABEL: func @slow_work_is_not_repeated
// CHECK-NEXT: mublaslt.launch {{.*}} -> tensor<512xf32>
// CHECK-NEXT: mublaslt.launch {{.*}} -> tensor<512x512xf32>
// CHECK-NEXT: return
func.func @slow_work_is_not_repeated(%x: tensor<512x512xf32>, %b: tensor<512xf32>) -> tensor<512x512xf32> {
  %bias = math.tanh %b : tensor<512xf32>
  %rows = linalg.broadcast ins(%bias : tensor<512xf32>) outs(%x : tensor<512x512xf32>) dimensions = [0]
  %y = arith.addf %x, %rows : tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}

// CHECK-LABEL: func @tall_columns_sum_in_two_steps
// CHECK-NEXT: mublaslt.launch {{.*}} -> tensor<64x48xf32>
// CHECK-NEXT: mublaslt.launch {{.*}} -> tensor<48xf32>
// CHECK-NEXT: return
func.func @tall_columns_sum_in_two_steps(%x: tensor<4096x48xf32>) -> tensor<48xf32> {
  %zeros = arith.constant dense<0.0> : tensor<48xf32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<4096x48xf32>) outs(%zeros : tensor<48xf32>) dimensions = [0]
  return %y : tensor<48xf32>
}

// The two kernels are equal, and the matmul reads its slice where it lies.
// CHECK-LABEL: func @around_matmuls
// CHECK-NEXT: %[[A:.*]] = mublaslt.launch @[[KERNEL:[a-z_0-9]+]]
// CHECK-NEXT: %[[B:.*]] = tensor.extract_slice
// CHECK-NEXT: mublaslt.matmul ins(%[[A]], %[[B]]
// CHECK-NEXT: mublaslt.launch @[[KERNEL]] items
// CHECK-NEXT: return
func.func @around_matmuls(%x: tensor<8x8xf32>, %w: tensor<8x24xf32>) -> tensor<8x8xf32> {
  %a = math.erf %x : tensor<8x8xf32>
  %b = tensor.extract_slice %w[0, 8] [8, 8] [1, 1] : tensor<8x24xf32> to tensor<8x8xf32>
  %empty = tensor.empty() : tensor<8x8xf32>
  %d = mublaslt.matmul ins(%a, %b : tensor<8x8xf32>, tensor<8x8xf32>) outs(%empty : tensor<8x8xf32>) -> tensor<8x8xf32>
  %y = math.erf %d : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func @on_memrefs
// CHECK-NEXT: mublaslt.launch {{.*}} {reads_outs, strided}
// CHECK-NEXT: return
func.func @on_memrefs(%x: memref<4x9xf32, strided<[?, ?], offset: ?>>, %y: memref<4x9xf32>) {
  linalg.copy ins(%x : memref<4x9xf32, strided<[?, ?], offset: ?>>) outs(%y : memref<4x9xf32>)
  return
}

// CHECK-LABEL: func @slice_of_a_stored_result
// CHECK-NEXT: %[[ALL:.*]] = mublaslt.launch
// CHECK-NEXT: tensor.extract_slice %[[ALL]]
// CHECK-NEXT: mublaslt.matmul
// CHECK-NEXT: return
func.func @slice_of_a_stored_result(%x: tensor<8x24xf32>, %w: tensor<8x8xf32>) -> (tensor<8x24xf32>, tensor<8x8xf32>) {
  %all = math.exp %x : tensor<8x24xf32>
  %a = tensor.extract_slice %all[0, 8] [8, 8] [1, 1] : tensor<8x24xf32> to tensor<8x8xf32>
  %empty = tensor.empty() : tensor<8x8xf32>
  %d = mublaslt.matmul ins(%a, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%empty : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %all, %d : tensor<8x24xf32>, tensor<8x8xf32>
}
