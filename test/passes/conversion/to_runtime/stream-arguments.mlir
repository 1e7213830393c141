// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics \
// RUN:   --convert-mublaslt-to-runtime='stream=argument device=argument status' | FileCheck %s
// RUN: not mublaslt-opt %s --split-input-file --convert-mublaslt-to-runtime=stream=mine 2>&1 | FileCheck %s --check-prefix=STREAM
// RUN: not mublaslt-opt %s --split-input-file --convert-mublaslt-to-runtime=device=-1 2>&1 | FileCheck %s --check-prefix=DEVICE
// STREAM: error: stream is 'mine', but must be argument or tokens
// DEVICE: error: device is '-1', but must be a device's number, argument or current

!m = memref<4x4xf32>

// A function gains the arguments that it lacks, and its callers pass them on.
// CHECK-LABEL: func.func private @layer(
// CHECK-SAME: %arg2: !llvm.ptr, %arg3: i32, %arg4: memref<i32>)
// CHECK: call @mublaslt_matmul{{.*}}, %arg2, %arg3, %arg4)
func.func private @layer(%a: !m, %d: !m) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  return
}

// CHECK-LABEL: func.func @model(
// CHECK-SAME: %arg0: memref<i32>, %arg1: memref<4x4xf32> {mine.kept}, %arg2: memref<4x4xf32>, %arg3: !llvm.ptr, %arg4: i32)
// CHECK: call @layer(%arg1, %arg2, %arg3, %arg4, %arg0)
func.func @model(%status: memref<i32> {mublaslt.status}, %a: !m {mine.kept}, %d: !m) {
  call @layer(%a, %d) : (!m, !m) -> ()
  return
}

// CHECK-LABEL: func.func @unrelated()
func.func @unrelated() {
  return
}

// CHECK: %[[EARLIER:.*]] = memref.load
// CHECK: %[[CALL:.*]] = call @mublasltrt_call_begin({{.*}}, %[[EARLIER]])
// CHECK: %[[STATUS:.*]] = call @mublasltrt_call_end(%[[CALL]],
// CHECK: memref.store %[[STATUS]]

// -----

!m = memref<4x4xf32>

// expected-error @below {{mublaslt.device must be on one argument, of type i32, but is on index}}
func.func @wrong_type(%a: !m, %d: !m, %device: index {mublaslt.device}) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  return
}

// -----

!m = memref<4x4xf32>

func.func @layer(%a: !m, %d: !m) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  return
}

func.func @address() -> ((!m, !m) -> ()) {
  // expected-error @below {{@layer is used as a value, so it cannot gain an argument}}
  %f = func.constant @layer : (!m, !m) -> ()
  return %f : (!m, !m) -> ()
}

// -----

!m = memref<4x4xf32>

%a = memref.alloc() : !m
%d = memref.alloc() : !m
// expected-error @below {{mublaslt.matmul is in no func.func}}
mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)

// -----

// expected-error @below {{stream, device and status are for a module whose other ops you lower}}
module attributes {mublaslt.module_flags = 0} {
}
