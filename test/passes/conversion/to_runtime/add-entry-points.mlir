// RUN: mublaslt-opt %s --split-input-file --mublaslt-add-entry-points | FileCheck %s

// The entry point checks the count, unpacks each argument, calls the function and delivers its result.
// CHECK: func.func @first(
// CHECK-LABEL: func.func @mublaslt_entry_first(
// CHECK-SAME: : !llvm.ptr, %{{.*}}: !llvm.ptr, %{{.*}}: i32) -> i32
// CHECK: cf.assert %{{.*}}, "@first takes 2 arguments"
// CHECK: %[[X:.*]] = call @mublaslt_argument{{.*}} -> memref<4xf32>
// CHECK: %[[AT:.*]] = call @mublaslt_argument{{.*}} -> index
// CHECK: %[[Y:.*]] = call @first(%[[X]], %[[AT]])
// CHECK: call @mublaslt_deliver{{.*}}(%[[Y]],
func.func @first(%x: memref<4xf32>, %at: index) -> f32 attributes {mublaslt.entry = {}} {
  %y = memref.load %x[%at] : memref<4xf32>
  return %y : f32
}

// CHECK-NOT: @mublaslt_entry_unmarked
func.func @unmarked() {
  return
}

// -----

// CHECK-NOT: func.func @alone
// CHECK-LABEL: func.func @mublaslt_entry_alone(
// CHECK: %[[Y:.*]] = math.exp
// CHECK: call @mublaslt_deliver{{.*}}(%[[Y]],
func.func @alone(%x: f32) -> f32 attributes {mublaslt.entry = {sole}} {
  %y = math.exp %x : f32
  return %y : f32
}
