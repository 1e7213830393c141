// RUN: mublaslt-opt %s --mublaslt-expand-emulation=target=musa | FileCheck %s --check-prefix=MUSA
// RUN: mublaslt-opt %s --mublaslt-expand-emulation=target=host | FileCheck %s --check-prefix=HOST

!m = tensor<8x8xf64>

// muBLASLt has no f64 product, so it gets products of f16 digits. They are in one branch, and a
// generated kernel in the other takes the data that the digits cannot hold.
// MUSA-LABEL: @fixed_point
// MUSA: scf.if
// MUSA: mublaslt.matmul ins(%{{.*}} : tensor<{{.*}}xf16>, tensor<{{.*}}xf16>)
// MUSA: } else {
// MUSA: arith.mulf {{.*}} : f64
// MUSA-NOT: emulation

// The host library emulates by itself.
// HOST-LABEL: @fixed_point
// HOST-NEXT: mublaslt.matmul {{.*}}emulation = #mublaslt.emulation<kind = fixed_point
// HOST-NEXT: return
func.func @fixed_point(%a: !m, %b: !m, %d: !m) -> !m {
  %r = mublaslt.matmul ins(%a, %b : !m, !m) outs(%d : !m)
      {emulation = #mublaslt.emulation<kind = fixed_point, strategy = eager>} -> !m
  return %r : !m
}
