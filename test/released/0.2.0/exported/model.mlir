#loc2 = loc("-":1:17)
#loc3 = loc("-":1:51)
#loc4 = loc("-":1:104)
#loc5 = loc("-":1:155)
#loc8 = loc("Total (rel.py:10)")
#loc11 = loc("linear (Linear, rel.py:9)")
#loc12 = loc("Total (rel.py:9)")
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d1)>
#map2 = affine_map<(d0, d1) -> (0, d1)>
#map3 = affine_map<(d0) -> (d0)>
#map4 = affine_map<(d0) -> ()>
module {
  func.func @main(%arg0: tensor<?x7xf32> loc("-":1:17), %arg1: tensor<11x7xf32> {mublaslt.frozen} loc("-":1:51), %arg2: tensor<11xf32> {mublaslt.frozen} loc("-":1:104), %arg3: tensor<11xf32> {mublaslt.in_place = 1 : i64} loc("-":1:155)) -> (tensor<11xf32>, tensor<11xf32>) {
    %c64_i64 = arith.constant 64 : i64 loc(#loc6)
    %c0 = arith.constant 0 : index loc(#loc7)
    %cst = arith.constant 0.000000e+00 : f32 loc(#loc7)
    %cst_0 = arith.constant dense<2.000000e+00> : tensor<f32> loc(#loc8)
    %dim = tensor.dim %arg0, %c0 : tensor<?x7xf32> loc(#loc9)
    %0 = arith.index_cast %dim : index to i64 loc(#loc9)
    %1 = arith.cmpi sle, %0, %c64_i64 : i64 loc(#loc10)
    cf.assert %1, "the model was exported for inputs with x.shape[0] <= 64" loc(#loc7)
    %2 = tensor.empty() : tensor<7x11xf32> loc(#loc11)
    %transposed = linalg.transpose ins(%arg1 : tensor<11x7xf32>) outs(%2 : tensor<7x11xf32>) permutation = [1, 0]  loc(#loc11)
    %3 = tensor.empty(%dim) : tensor<?x11xf32> loc(#loc11)
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<?x11xf32>) -> tensor<?x11xf32> loc(#loc11)
    %5 = linalg.matmul ins(%arg0, %transposed : tensor<?x7xf32>, tensor<7x11xf32>) outs(%4 : tensor<?x11xf32>) -> tensor<?x11xf32> loc(#loc11)
    %6 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%5, %arg2 : tensor<?x11xf32>, tensor<11xf32>) outs(%3 : tensor<?x11xf32>) {
    ^bb0(%in: f32 loc("linear (Linear, rel.py:9)"), %in_1: f32 loc("linear (Linear, rel.py:9)"), %out: f32 loc("linear (Linear, rel.py:9)")):
      %13 = arith.addf %in, %in_1 : f32 loc(#loc11)
      linalg.yield %13 : f32 loc(#loc11)
    } -> tensor<?x11xf32> loc(#loc11)
    %7 = tensor.empty() : tensor<1x11xf32> loc(#loc12)
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<1x11xf32>) -> tensor<1x11xf32> loc(#loc12)
    %9 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["reduction", "parallel"]} ins(%6 : tensor<?x11xf32>) outs(%8 : tensor<1x11xf32>) {
    ^bb0(%in: f32 loc("linear (Linear, rel.py:9)"), %out: f32 loc("Total (rel.py:9)")):
      %13 = arith.addf %in, %out : f32 loc(#loc12)
      linalg.yield %13 : f32 loc(#loc12)
    } -> tensor<1x11xf32> loc(#loc12)
    %collapsed = tensor.collapse_shape %9 [[0, 1]] : tensor<1x11xf32> into tensor<11xf32> loc(#loc12)
    %10 = tensor.empty() : tensor<11xf32> loc(#loc12)
    %11 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel"]} ins(%arg3, %collapsed : tensor<11xf32>, tensor<11xf32>) outs(%10 : tensor<11xf32>) {
    ^bb0(%in: f32 loc("Total (rel.py:9)"), %in_1: f32 loc("Total (rel.py:9)"), %out: f32 loc("Total (rel.py:9)")):
      %13 = arith.addf %in, %in_1 : f32 loc(#loc12)
      linalg.yield %13 : f32 loc(#loc12)
    } -> tensor<11xf32> loc(#loc12)
    %12 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel"]} ins(%11, %cst_0 : tensor<11xf32>, tensor<f32>) outs(%10 : tensor<11xf32>) {
    ^bb0(%in: f32 loc("Total (rel.py:9)"), %in_1: f32 loc("Total (rel.py:10)"), %out: f32 loc("Total (rel.py:10)")):
      %13 = arith.mulf %in, %in_1 : f32 loc(#loc8)
      linalg.yield %13 : f32 loc(#loc8)
    } -> tensor<11xf32> loc(#loc8)
    return %12, %11 : tensor<11xf32>, tensor<11xf32> loc(#loc13)
  } loc(#loc1)
} loc(#loc)
#loc = loc("-":0:0)
#loc1 = loc("-":1:1)
#loc6 = loc("-":5:8)
#loc7 = loc(unknown)
#loc9 = loc("-":3:8)
#loc10 = loc("-":6:8)
#loc13 = loc("-":23:1)
