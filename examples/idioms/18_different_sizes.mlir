// Problems of different sizes share one pair of buffers. The equal ones become one batched call,
// and a kernel joins the results.
//
// Run: mublaslt-run 18_different_sizes.mlir --require=lowered
// Work: 3 GEMM calls, 1 kernel

!large = tensor<64x128xf32>
!small = tensor<16x128xf32>
!odd = tensor<40x128xf32>
!all = tensor<344x128xf32>
!weight = tensor<128x128xf32>
!weights = tensor<8x128x128xf32>

func.func @main(%a: !all, %b: !weights) -> !all {
  %a0 = tensor.extract_slice %a[0, 0] [64, 128] [1, 1] : !all to !large
  %b0 = tensor.extract_slice %b[0, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero0 = arith.constant dense<0.0> : !large
  %d0 = linalg.matmul ins(%a0, %b0 : !large, !weight) outs(%zero0 : !large) -> !large

  %a1 = tensor.extract_slice %a[64, 0] [64, 128] [1, 1] : !all to !large
  %b1 = tensor.extract_slice %b[1, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero1 = arith.constant dense<0.0> : !large
  %d1 = linalg.matmul ins(%a1, %b1 : !large, !weight) outs(%zero1 : !large) -> !large

  %a2 = tensor.extract_slice %a[128, 0] [64, 128] [1, 1] : !all to !large
  %b2 = tensor.extract_slice %b[2, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero2 = arith.constant dense<0.0> : !large
  %d2 = linalg.matmul ins(%a2, %b2 : !large, !weight) outs(%zero2 : !large) -> !large

  %a3 = tensor.extract_slice %a[192, 0] [64, 128] [1, 1] : !all to !large
  %b3 = tensor.extract_slice %b[3, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero3 = arith.constant dense<0.0> : !large
  %d3 = linalg.matmul ins(%a3, %b3 : !large, !weight) outs(%zero3 : !large) -> !large

  %a4 = tensor.extract_slice %a[256, 0] [16, 128] [1, 1] : !all to !small
  %b4 = tensor.extract_slice %b[4, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero4 = arith.constant dense<0.0> : !small
  %d4 = linalg.matmul ins(%a4, %b4 : !small, !weight) outs(%zero4 : !small) -> !small

  %a5 = tensor.extract_slice %a[272, 0] [16, 128] [1, 1] : !all to !small
  %b5 = tensor.extract_slice %b[5, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero5 = arith.constant dense<0.0> : !small
  %d5 = linalg.matmul ins(%a5, %b5 : !small, !weight) outs(%zero5 : !small) -> !small

  %a6 = tensor.extract_slice %a[288, 0] [16, 128] [1, 1] : !all to !small
  %b6 = tensor.extract_slice %b[6, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero6 = arith.constant dense<0.0> : !small
  %d6 = linalg.matmul ins(%a6, %b6 : !small, !weight) outs(%zero6 : !small) -> !small

  %a7 = tensor.extract_slice %a[304, 0] [40, 128] [1, 1] : !all to !odd
  %b7 = tensor.extract_slice %b[7, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero7 = arith.constant dense<0.0> : !odd
  %d7 = linalg.matmul ins(%a7, %b7 : !odd, !weight) outs(%zero7 : !odd) -> !odd

  %d = tensor.concat dim(0) %d0, %d1, %d2, %d3, %d4, %d5, %d6, %d7
      : (!large, !large, !large, !large, !small, !small, !small, !odd) -> !all
  return %d : !all
}
