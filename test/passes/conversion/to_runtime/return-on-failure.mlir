// RUN: mublaslt-opt %s --mublaslt-return-on-failure | FileCheck %s

// The runtime is told why, and the function returns a zero. Nothing aborts.
// CHECK-LABEL: func.func @asserts
// CHECK-SAME: (%[[HOLDS:[^:]*]]: i1,
// CHECK: %[[CALL:.*]] = call @mublasltrt_call_enter(
// CHECK: cf.cond_br %[[HOLDS]], ^{{.*}}, ^[[REPORT:bb[0-9]+]]
// CHECK-NOT: cf.assert
// CHECK: {{^ *}}^[[REPORT]]:
// CHECK: call @mublasltrt_call_fail(%[[CALL]],
// CHECK: %[[ZERO:.*]] = llvm.mlir.zero : f32
// CHECK: call @mublasltrt_call_leave(%[[CALL]])
// CHECK: return %[[ZERO]]
func.func @asserts(%holds: i1, %x: f32) -> f32 {
  cf.assert %holds, "the sizes disagree"
  return %x : f32
}

// A caller tests the status before it uses what a call returned.
// CHECK-LABEL: func.func @calls
// CHECK: call @asserts(
// CHECK-NEXT: call @mublasltrt_call_status(
// CHECK: cf.cond_br
// CHECK: math.exp
func.func @calls(%holds: i1, %x: f32) -> f32 {
  %checked = call @asserts(%holds, %x) : (i1, f32) -> f32
  %y = math.exp %checked : f32
  return %y : f32
}
