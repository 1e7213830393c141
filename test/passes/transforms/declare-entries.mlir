// RUN: split-file --leading-lines %s %t
// RUN: mublaslt-opt %t/all.mlir --split-input-file --verify-diagnostics --mublaslt-declare-entries \
// RUN:   | FileCheck %t/all.mlir
// RUN: mublaslt-opt %t/one.mlir --split-input-file --verify-diagnostics \
// RUN:   --mublaslt-declare-entries='entry=layer frozen=1' | FileCheck %t/one.mlir

//--- all.mlir
// Each public function is an entry. This one writes its second argument, by way of a call.
// CHECK: func.func @main({{.*}} attributes {mublaslt.entry = {written = array<i64: 1>}}
func.func @main(%from: memref<4xf32>, %to: memref<4xf32>) {
  call @copy(%from, %to) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: func.func private @copy(
// CHECK-NOT: mublaslt.entry
func.func private @copy(%from: memref<4xf32>, %to: memref<4xf32>) {
  memref.copy %from, %to : memref<4xf32> to memref<4xf32>
  return
}

// -----

// expected-error @below {{argument 0 of @main is tensor<*xf32>, but must be a scalar, ranked tensor or ranked memref}}
module {
  func.func @main(%x: tensor<*xf32>) {
    return
  }
}

// -----

// expected-error @below {{argument 0 of @main has 17 axes; the limit is}}
module {
  func.func @main(%x: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
    return
  }
}

// -----

// expected-error @below {{argument 0 of @main is memref<4xf32, 3>, but must be in the default memory space}}
module {
  func.func @main(%x: memref<4xf32, 3>) {
    return
  }
}

// -----

// expected-error @below {{but its layout must be strided}}
module {
  func.func @main(%x: memref<4xf32, affine_map<(i) -> (i mod 2)>>) {
    return
  }
}

//--- one.mlir
// CHECK: func.func public @layer(%{{.*}}: f32, %{{.*}}: tensor<4xf32> {mublaslt.frozen})
// CHECK-SAME: mublaslt.entry = {sole}
func.func @layer(%x: f32, %weights: tensor<4xf32>) {
  return
}

// CHECK: func.func private @other()
func.func @other() {
  return
}

// -----

// expected-error @below {{there is no function @layer; the module has: @main}}
module {
  func.func @main() {
    return
  }
}

// -----

// expected-error @below {{frozen names argument 1, but @layer has 1, numbered from 0}}
module {
  func.func @layer(%x: f32) {
    return
  }
}
