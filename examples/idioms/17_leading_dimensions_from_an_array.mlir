// Each of many small problems has its own leading dimension. A batch has only one, so a kernel
// packs the rows, and one call takes them all.
//
// Run: mublaslt-run 17_leading_dimensions_from_an_array.mlir --require=lowered
// Work: 1 GEMM call, 1 kernel
// Sizes: M = 48

!pool = tensor<48x1536xf32>
!lds = tensor<48xi64>
!batch = tensor<48x32x32xf32>

func.func @main(%pool: !pool, %lds: !lds, %b: !batch) -> !batch {
  %empty = tensor.empty() : !batch
  %a = linalg.generic {
      indexing_maps = [affine_map<(p, i, j) -> (p)>, affine_map<(p, i, j) -> (p, i, j)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%lds : !lds) outs(%empty : !batch) {
  ^bb0(%ld: i64, %unused: f32):
    %p = linalg.index 0 : index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %pitch = arith.index_cast %ld : i64 to index
    %start = arith.muli %i, %pitch : index
    %at = arith.addi %start, %j : index
    %y = tensor.extract %pool[%p, %at] : !pool
    linalg.yield %y : f32
  } -> !batch
  %zero = arith.constant dense<0.0> : !batch
  %d = linalg.batch_matmul ins(%a, %b : !batch, !batch) outs(%zero : !batch) -> !batch
  return %d : !batch
}
