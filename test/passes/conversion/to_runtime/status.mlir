// The IR that calls gets the first failure, and no call runs until it has cleared it.
// RUN: mublaslt-opt %s --convert-mublaslt-to-runtime=status --convert-linalg-to-loops --convert-scf-to-cf \
// RUN:   --convert-vector-to-llvm --expand-strided-metadata --convert-to-llvm --reconcile-unrealized-casts -o %t.mlir
// RUN: mlir-runner %t.mlir --entry-point-result=void --shared-libs=%runtime,%mlir_lib/libmlir_c_runner_utils.so 2>&1 \
// RUN:   | FileCheck %s

!m = memref<?x?xf32>

func.func @square(%a: !m, %d: !m, %status: memref<i32> {mublaslt.status}) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  %c0 = arith.constant 0 : index
  %code = memref.load %status[] : memref<i32>
  %first = memref.load %d[%c0, %c0] : !m
  vector.print %code : i32
  vector.print %first : f32
  return
}

func.func @filled(%rows: index, %columns: index, %value: f32) -> !m {
  %m = memref.alloc(%rows, %columns) : !m
  linalg.fill ins(%value : f32) outs(%m : !m)
  return %m : !m
}

func.func @main() {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %ok = arith.constant 0 : i32
  %five = arith.constant 5.0 : f32
  %a = call @filled(%c2, %c2, %five) : (index, index, f32) -> !m
  %d = call @filled(%c2, %c2, %five) : (index, index, f32) -> !m
  %oblong = call @filled(%c2, %c3, %five) : (index, index, f32) -> !m
  %status = memref.alloca() : memref<i32>
  memref.store %ok, %status[] : memref<i32>
  // CHECK-NOT: error
  // CHECK: {{^1$}}
  // CHECK-NEXT: {{^5$}}
  call @square(%oblong, %d, %status) : (!m, !m, memref<i32>) -> ()
  // CHECK-NEXT: {{^1$}}
  // CHECK-NEXT: {{^5$}}
  call @square(%a, %d, %status) : (!m, !m, memref<i32>) -> ()
  memref.store %ok, %status[] : memref<i32>
  // CHECK-NEXT: {{^0$}}
  // CHECK-NEXT: {{^50$}}
  // CHECK-NOT: error
  call @square(%a, %d, %status) : (!m, !m, memref<i32>) -> ()
  return
}
