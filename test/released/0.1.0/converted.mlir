module attributes {mublaslt.target = "host"} {
  func.func @model(%arg0: tensor<?x7xf32>, %arg1: tensor<11x7xf32>, %arg2: tensor<11xf32>) -> tensor<?x3xf32> {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x7xf32>
    %0 = arith.cmpi sgt, %dim, %c0 : index
    cf.assert %0, "x has no rows"
    %1 = tensor.empty(%dim) : tensor<?x11xf32>
    %2 = tensor.empty(%dim) : tensor<?x11xf32>
    %3 = mublaslt.matmul ins(%arg0, %arg1 : tensor<?x7xf32>, tensor<11x7xf32>) bias(%arg2 : tensor<11xf32>) outs(%2 : tensor<?x11xf32>) {epilogue = #mublaslt.epilogue<bias>, transpose_b} -> tensor<?x11xf32>
    %4 = linalg.abs ins(%3 : tensor<?x11xf32>) outs(%1 : tensor<?x11xf32>) -> tensor<?x11xf32>
    %cst = arith.constant dense<[[1.000000e+00, 2.000000e+00, 3.000000e+00], [4.000000e+00, 5.000000e+00, 6.000000e+00], [7.000000e+00, 8.000000e+00, 9.000000e+00], [1.000000e+01, 1.100000e+01, 1.200000e+01], [1.300000e+01, 1.400000e+01, 1.500000e+01], [1.600000e+01, 1.700000e+01, 1.800000e+01], [1.900000e+01, 2.000000e+01, 2.100000e+01], [2.200000e+01, 2.300000e+01, 2.400000e+01], [2.500000e+01, 2.600000e+01, 2.700000e+01], [2.800000e+01, 2.900000e+01, 3.000000e+01], [3.100000e+01, 3.200000e+01, 3.300000e+01]]> : tensor<11x3xf32>
    %5 = tensor.empty(%dim) : tensor<?x3xf32>
    %6 = mublaslt.matmul ins(%4, %cst : tensor<?x11xf32>, tensor<11x3xf32>) outs(%5 : tensor<?x3xf32>) {alpha = 5.000000e-01 : f64} -> tensor<?x3xf32>
    return %6 : tensor<?x3xf32>
  }
}

