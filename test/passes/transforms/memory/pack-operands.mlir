// RUN: mublaslt-opt %s --mublaslt-pack-operands | FileCheck %s

!packed = memref<4xf32>
!gaps = memref<4xf32, strided<[2]>>

func.func private @kernel() attributes {mublaslt.kernel, mublaslt.source = "..."}

// CHECK-LABEL: @input
// CHECK-SAME: (%[[X:[^:]*]]:
// CHECK: memref.copy %[[X]], %[[PACKED:[^ ]*]] :
// CHECK: mublaslt.launch {{.*}} ins(%[[PACKED]] : memref<4xf32>)
func.func @input(%x: !gaps, %y: !packed, %n: index) {
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : !gaps) outs(%y : !packed)
  return
}

// CHECK-LABEL: @output
// CHECK-SAME: (%[[Y:[^:]*]]:
// CHECK: mublaslt.launch {{.*}} outs(%[[PACKED:.*]] : memref<4xf32>)
// CHECK-NEXT: memref.copy %[[PACKED]], %[[Y]] :
func.func @output(%y: !gaps, %x: !packed, %n: index) {
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : !packed) outs(%y : !gaps)
  return
}

// CHECK-LABEL: @takes_strides
// CHECK-NEXT: mublaslt.launch
// CHECK-NEXT: return
func.func @takes_strides(%x: !gaps, %y: !gaps, %n: index) {
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : !gaps) outs(%y : !gaps) {strided}
  return
}
