// RUN: mublaslt-opt %s | mublaslt-opt --mlir-print-op-generic | mublaslt-opt --emit-bytecode | mublaslt-opt | FileCheck %s
// RUN: mublaslt-opt %s --one-shot-bufferize=bufferize-function-boundaries --canonicalize | FileCheck %s --check-prefix=BUFFERS

// CHECK-LABEL: @grouped_heads
// CHECK-SAME: %[[MASK:[^:]*]]: tensor<1x1x1x?xi1>, %[[SCALE:.*]]: f32)
// CHECK: mublaslt.attention ins({{.*}}) with(%[[MASK]], %[[SCALE]] : tensor<1x1x1x?xi1>, f32) outs({{.*}} : tensor<2x4x9x8xbf16>)
// CHECK-SAME: attributes {permute_query = array<i64: 0, 2, 1, 3>, zero_masked_rows} {
// CHECK: %[[SCORE:.*]] = arith.select
// CHECK-NEXT: mublaslt.yield %[[SCORE]] : f32
// CHECK-NEXT: } -> tensor<2x4x9x8xbf16>

// BUFFERS-LABEL: @grouped_heads
// BUFFERS-NOT: memref.copy
// BUFFERS: %[[OUT:.*]] = memref.alloc()
// BUFFERS-NEXT: mublaslt.attention ins({{.*}}) with({{.*}} : memref<1x1x1x?xi1{{.*}}, f32) outs(%[[OUT]] : memref<2x4x9x8xbf16>)
// BUFFERS-SAME: zero_masked_rows
// BUFFERS: arith.select
// BUFFERS: return %[[OUT]]
func.func @grouped_heads(%q: tensor<2x9x4x16xf16>, %k: tensor<2x1x?x16xf16>, %v: tensor<2x1x?x8xf32>,
                         %mask: tensor<1x1x1x?xi1>, %scale: f32) -> tensor<2x4x9x8xbf16> {
  %e = tensor.empty() : tensor<2x4x9x8xbf16>
  %o = mublaslt.attention ins(%q, %k, %v : tensor<2x9x4x16xf16>, tensor<2x1x?x16xf16>, tensor<2x1x?x8xf32>)
      with(%mask, %scale : tensor<1x1x1x?xi1>, f32) outs(%e : tensor<2x4x9x8xbf16>)
      attributes {zero_masked_rows, permute_query = array<i64: 0, 2, 1, 3>} {
  ^bb0(%score: f32, %group: index, %head: index, %row: index, %column: index, %visible: i1, %factor: f32):
    %hidden = arith.constant 0xFF800000 : f32
    %scaled = arith.mulf %score, %factor : f32
    %masked = arith.select %visible, %scaled, %hidden : f32
    mublaslt.yield %masked : f32
  } -> tensor<2x4x9x8xbf16>
  return %o : tensor<2x4x9x8xbf16>
}

!t = tensor<4x4xf32>

// BUFFERS-LABEL: @destination_is_an_input
// BUFFERS-NEXT: %[[OUT:.*]] = memref.alloc()
// BUFFERS-NEXT: mublaslt.attention ins({{.*}}) outs(%[[OUT]] :
func.func @destination_is_an_input(%x: !t) -> !t {
  %o = mublaslt.attention ins(%x, %x, %x : !t, !t, !t) outs(%x : !t) {
  ^bb0(%score: f32, %row: index, %column: index):
    mublaslt.yield %score : f32
  } -> !t
  return %o : !t
}

!m = memref<?x4xf32, strided<[?, ?], offset: ?>>

// CHECK-LABEL: @strided_memrefs
// CHECK: mublaslt.attention ins({{.*}}) outs(%{{.*}} : memref<?x4xf32, strided<[?, ?], offset: ?>>) {
// CHECK: mublaslt.yield
// CHECK-NEXT: }{{$}}

// It writes memory, so it stays without a user.
// BUFFERS-LABEL: @strided_memrefs
// BUFFERS-NEXT: mublaslt.attention
func.func @strided_memrefs(%x: !m, %out: !m) {
  mublaslt.attention ins(%x, %x, %x : !m, !m, !m) outs(%out : !m) {
  ^bb0(%score: f32, %row: index, %column: index):
    mublaslt.yield %score : f32
  }
  return
}
