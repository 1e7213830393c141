// RUN: mublaslt-opt %s --mublaslt-freeze-weights | FileCheck %s --check-prefixes=CHECK,HOST
// RUN: mublaslt-opt %s --mublaslt-freeze-weights=target=musa | FileCheck %s --check-prefixes=CHECK,MUSA

!m = memref<4x4xf32>

memref.global "private" constant @weights : !m = dense<1.0>
func.func private @kernel() attributes {mublaslt.kernel, mublaslt.source = "..."}

// B is a frozen argument, then a constant, and then an ordinary argument.
// CHECK-LABEL: @weights_of_each_kind
// CHECK: mublaslt.matmul {{.*}}{frozen_b}
// CHECK: mublaslt.matmul {{.*}}{frozen_b}
// CHECK-NOT: frozen_b
// CHECK: return
func.func @weights_of_each_kind(%x: !m, %w: !m {mublaslt.frozen}, %d: !m)
    attributes {mublaslt.entry = {written = array<i64: 2>}} {
  mublaslt.matmul ins(%x, %w : !m, !m) outs(%d : !m)
  %constant = memref.get_global @weights : !m
  mublaslt.matmul ins(%x, %constant : !m, !m) outs(%d : !m)
  mublaslt.matmul ins(%w, %x : !m, !m) outs(%d : !m)
  return
}

// On a device the runtime keeps the kernel's result, and gives the kernel no items after the first call.
// CHECK-LABEL: @computed_weights
// HOST: memref.alloc
// HOST-NOT: frozen_b
// MUSA: %[[KEPT:[^:]*]]:3 = call @mublaslt_prepared
// MUSA: mublaslt.launch @kernel items(%[[KEPT]]#1) {{.*}} outs(%[[KEPT]]#0 :
// MUSA: mublaslt.matmul {{.*}}{frozen_b}
func.func @computed_weights(%x: !m, %w: !m {mublaslt.frozen}, %d: !m)
    attributes {mublaslt.entry = {written = array<i64: 2>}} {
  %one = arith.constant 1 : index
  %scaled = memref.alloc() : !m
  mublaslt.launch @kernel items(%one) group(%one) ins(%w : !m) outs(%scaled : !m)
  mublaslt.matmul ins(%x, %scaled : !m, !m) outs(%d : !m)
  return
}
