// RUN: mublaslt-opt %s --mublaslt-start-report | FileCheck %s
// RUN: mublaslt-opt %s --mublaslt-start-report --convert-linalg-to-mublaslt \
// RUN:   | FileCheck %s --check-prefix=CONVERTED

!m = tensor<4x4xf32>

// The products are numbered in source order, and nothing else is.
// CHECK: module attributes {mublaslt.report
// CHECK: linalg.matmul {mublaslt.origin = 0 : index}
// CHECK-NEXT: linalg.exp ins(
// CHECK-NEXT: linalg.matmul {mublaslt.origin = 1 : index}

// The conversion then ties each call to its record.
// CONVERTED: mublaslt.matmul {{.*}}mublaslt.records = {{.*}}0
// CONVERTED: mublaslt.matmul {{.*}}mublaslt.records = {{.*}}1
func.func @main(%a: !m, %b: !m, %c: !m) -> !m {
  %first = linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m) -> !m
  %powers = linalg.exp ins(%first : !m) outs(%c : !m) -> !m
  %second = linalg.matmul ins(%powers, %b : !m, !m) outs(%c : !m) -> !m
  return %second : !m
}
