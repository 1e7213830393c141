// RUN: mublaslt-opt %s --mublaslt-fuse-attention | FileCheck %s
// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt --mublaslt-fuse-attention | FileCheck %s
// RUN: mublaslt-opt %s --mublaslt-fuse-attention=numerics=strict | FileCheck %s --check-prefix=STRICT
// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt | FileCheck %s --check-prefix=STRICT

// STRICT-NOT: mublaslt.attention
// STRICT: @weights_returned

!q = tensor<5x3xf32>
!k = tensor<7x3xf32>
!s = tensor<5x7xf32>
!r = tensor<5xf32>
#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (n, k)>
#d = affine_map<(m, n, k) -> (m, n)>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// The mask is computed in the region, and the transpose is the op's own store.
// CHECK-LABEL: @causal
// CHECK-SAME: (%[[Q:[^:]*]]: tensor<5x3xf32>, %[[K:[^:]*]]: tensor<7x3xf32>, %[[V:[^:]*]]: tensor<7x3xf32>)
// CHECK-NOT: linalg.
// CHECK: mublaslt.attention ins(%[[Q]], %[[K]], %[[V]] : {{[^)]*}}) outs(%{{.*}} : tensor<3x5xf32>) attributes {permute_out = array<i64: 1, 0>}
// CHECK: arith.cmpi
// CHECK: arith.select
// CHECK-NOT: linalg.
// CHECK: return
func.func @causal(%q: !q, %k: !k, %v: !k) -> tensor<3x5xf32> {
  %zero = arith.constant 0.0 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %es = tensor.empty() : !s
  %mask = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%es : !s) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %seen = arith.cmpi ule, %j, %i : index
    %m = arith.select %seen, %zero, %hidden : f32
    linalg.yield %m : f32
  } -> !s
  %s = linalg.matmul indexing_maps = [#a, #b, #d] ins(%q, %k : !q, !k) outs(%mask : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%es : !s) -> !s
  %eo = tensor.empty() : !q
  %zo = linalg.fill ins(%zero : f32) outs(%eo : !q) -> !q
  %o = linalg.matmul ins(%p, %v : !s, !k) outs(%zo : !q) -> !q
  %et = tensor.empty() : tensor<3x5xf32>
  %t = linalg.transpose ins(%o : !q) outs(%et : tensor<3x5xf32>) permutation = [1, 0]
  return %t : tensor<3x5xf32>
}

// CHECK-LABEL: @divided_late
// CHECK-NOT: linalg.
// CHECK: mublaslt.attention
// CHECK-NOT: linalg.
// CHECK-NOT: tensor.generate
// CHECK: return
func.func @divided_late(%q: !q, %k: !k, %v: !k) -> !q {
  %zs = arith.constant dense<0.0> : !s
  %zo = arith.constant dense<0.0> : !q
  %zr = arith.constant dense<0.0> : !r
  %lowest = arith.constant dense<0xFF800000> : !r
  %s = linalg.matmul indexing_maps = [#a, #b, #d] ins(%q, %k : !q, !k) outs(%zs : !s) -> !s
  %peak = linalg.reduce { arith.maximumf } ins(%s : !s) outs(%lowest : !r) dimensions = [1]
  %e = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]} ins(%s, %peak : !s, !r) outs(%zs : !s) {
  ^bb0(%x: f32, %m: f32, %old: f32):
    %shifted = arith.subf %x, %m : f32
    %power = math.exp %shifted : f32
    linalg.yield %power : f32
  } -> !s
  %total = linalg.reduce { arith.addf } ins(%e : !s) outs(%zr : !r) dimensions = [1]
  %sums = linalg.matmul ins(%e, %v : !s, !k) outs(%zo : !q) -> !q
  %o = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]} ins(%sums, %total : !q, !r) outs(%zo : !q) {
  ^bb0(%x: f32, %t: f32, %old: f32):
    %share = arith.divf %x, %t : f32
    linalg.yield %share : f32
  } -> !q
  return %o : !q
}

// CHECK-LABEL: @over_the_queries
// CHECK-NOT: mublaslt.attention
func.func @over_the_queries(%q: !q, %k: !k, %v: !k) -> !q {
  %zs = arith.constant dense<0.0> : !s
  %zo = arith.constant dense<0.0> : !q
  %s = linalg.matmul indexing_maps = [#a, #b, #d] ins(%q, %k : !q, !k) outs(%zs : !s) -> !s
  %p = linalg.softmax dimension(0) ins(%s : !s) outs(%zs : !s) -> !s
  %o = linalg.matmul ins(%p, %v : !s, !k) outs(%zo : !q) -> !q
  return %o : !q
}

// CHECK-LABEL: @weights_returned
// CHECK-NOT: mublaslt.attention
// STRICT-NOT: mublaslt.attention
func.func @weights_returned(%q: !q, %k: !k, %v: !k) -> (!q, !s) {
  %zs = arith.constant dense<0.0> : !s
  %zo = arith.constant dense<0.0> : !q
  %s = linalg.matmul indexing_maps = [#a, #b, #d] ins(%q, %k : !q, !k) outs(%zs : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zs : !s) -> !s
  %o = linalg.matmul ins(%p, %v : !s, !k) outs(%zo : !q) -> !q
  return %o, %p : !q, !s
}
