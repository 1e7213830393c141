// RUN: split-file --leading-lines %s %t
// RUN: mublaslt-opt %t/started.mlir --split-input-file --verify-diagnostics \
// RUN:   --mublaslt-start-report --mublaslt-inline --convert-linalg-to-mublaslt \
// RUN:   --mublaslt-report='remarks require=lowered,relu report=%t/report.json' | FileCheck %t/started.mlir
// RUN: not mublaslt-opt %s --mublaslt-report 2>&1 | FileCheck %s --check-prefix=UNSTARTED

// UNSTARTED: error: there is no report: run --mublaslt-start-report before converting

//--- started.mlir
!m = tensor<4x4xf32>

// Two calls come from one product of the source, so there is one remark.
// CHECK-NOT: mublaslt.{{report|records}}
// CHECK: mublaslt.matmul
// CHECK-NOT: mublaslt.records
// CHECK: mublaslt.matmul
// CHECK-NOT: mublaslt.records
func.func private @layer(%x: !m, %w: !m) -> !m {
  %zero = arith.constant dense<0.0> : !m
  // expected-remark @below {{lowered, absorbed relu}}
  %d = linalg.matmul ins(%x, %w : !m, !m) outs(%zero : !m) -> !m
  %y = arith.maximumf %d, %zero : !m
  return %y : !m
}

func.func @two_layers(%x: !m, %w: !m) -> !m {
  %hidden = call @layer(%x, %w) : (!m, !m) -> !m
  %y = call @layer(%hidden, %w) : (!m, !m) -> !m
  return %y : !m
}

// -----

!v = tensor<4x4xf32>

// expected-error @below {{require asks for relu in at least 1 of the calls, but it is in 0}}
module {
  func.func @no_relu(%x: !v, %w: !v) -> !v {
    %zero = arith.constant dense<0.0> : !v
    // expected-remark @below {{lowered, absorbed nothing}}
    %d = linalg.matmul ins(%x, %w : !v, !v) outs(%zero : !v) -> !v
    return %d : !v
  }
}

// -----

!i = tensor<4x4xi64>

func.func @not_lowered(%x: !i, %w: !i, %c: !i) -> !i {
  // expected-remark @below {{unsupported_types}}
  // expected-error @below {{require=lowered, but not lowered}}
  %d = linalg.matmul ins(%x, %w : !i, !i) outs(%c : !i) -> !i
  return %d : !i
}
