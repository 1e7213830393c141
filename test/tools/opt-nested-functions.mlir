// The conversion runs under func.func, on functions that use symbols outside them.
// DEFINE: %{nested} = builtin.module(func.func(convert-linalg-to-mublaslt{target=musa remarks}),convert-mublaslt-to-runtime)
// RUN: mublaslt-opt %s --verify-diagnostics --pass-pipeline='%{nested}' | FileCheck %s
// RUN: %mlir_opt --load-dialect-plugin=%plugin --load-pass-plugin=%plugin %s --verify-diagnostics \
// RUN:     --pass-pipeline='%{nested}' | FileCheck %s
// RUN: not mublaslt-opt %s --pass-pipeline='builtin.module(func.func(convert-linalg-to-mublaslt{report=%t.json}))' 2>&1 \
// RUN:     | FileCheck %s --check-prefix=REPORT
// REPORT: error: a report covers a whole module

!m = memref<2x2xf32>

memref.global constant @weight : !m = dense<[[1.0, 2.0], [3.0, 4.0]]>
func.func private @elsewhere(!m)

// CHECK-LABEL: func.func @first
// CHECK-SAME: mine.note
// CHECK: memref.get_global @weight
// CHECK: call @mublaslt_matmul
// CHECK: call @elsewhere
func.func @first(%x: !m, %d: !m) attributes {mine.note} {
  %w = memref.get_global @weight : !m
  // expected-remark @below {{lowered}}
  linalg.matmul ins(%x, %w : !m, !m) outs(%d : !m)
  call @elsewhere(%d) : (!m) -> ()
  return
}

// CHECK-LABEL: func.func @second
// CHECK: gpu.launch
// CHECK-NEXT: linalg.matmul
func.func @second(%x: !m, %d: !m) {
  %n = arith.constant 1 : index
  call @first(%x, %d) : (!m, !m) -> ()
  gpu.launch blocks(%i, %j, %k) in (%gi = %n, %gj = %n, %gk = %n) threads(%p, %q, %r) in (%tp = %n, %tq = %n, %tr = %n) {
    // expected-remark @below {{not lowered: inside_kernel}}
    linalg.matmul ins(%x, %x : !m, !m) outs(%d : !m)
    gpu.terminator
  }
  return
}

// The lowering takes its target from the functions.
// CHECK: llvm.mlir.global private constant {{.*}}("musa\00")
