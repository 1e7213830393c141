// RUN: mublaslt-opt %s --split-input-file --verify-diagnostics --mublaslt-lower-memory | FileCheck %s

// On the host, a load needs no help.
// CHECK-LABEL: @on_the_host
// CHECK: %[[COPY:.*]] = call @mublaslt_alloc
// CHECK: call @mublaslt_copy{{.*}}, %[[COPY]])
// CHECK: memref.load %[[COPY]]
// CHECK: call @mublaslt_dealloc{{.*}}(%[[COPY]])
func.func @on_the_host(%x: memref<4xf32>, %at: index) -> f32 {
  %copy = memref.alloc() : memref<4xf32>
  memref.copy %x, %copy : memref<4xf32> to memref<4xf32>
  %y = memref.load %copy[%at] : memref<4xf32>
  memref.dealloc %copy : memref<4xf32>
  return %y : f32
}

// -----

// On a device the runtime uploads a constant, and fetches an element for the CPU.
// CHECK-LABEL: @on_a_device
// CHECK: %[[UPLOADED:.*]] = call @mublaslt_constant
// CHECK: call @mublaslt_load{{.*}}(%[[UPLOADED]],
module attributes {mublaslt.target = "musa"} {
  memref.global "private" constant @table : memref<4xf32> = dense<1.0>
  func.func @on_a_device(%at: index) -> f32 {
    %table = memref.get_global @table : memref<4xf32>
    %y = memref.load %table[%at] : memref<4xf32>
    return %y : f32
  }
}

// -----

func.func @layout_symbol(%stride: index) {
  // expected-error @below {{memref.alloc takes no layout symbols}}
  %x = memref.alloc()[%stride] : memref<4xf32, strided<[?]>>
  return
}

// -----

// expected-error @below {{which has a negative stride}}
module {
  func.func @backwards() {
    %x = memref.alloc() : memref<4xf32, strided<[-1], offset: 3>>
    return
  }
}

// -----

// expected-error @below {{memref<*xf32> has no rank, which the runtime needs}}
module {
  func.func @no_rank(%x: memref<*xf32>, %y: memref<*xf32>) {
    memref.copy %x, %y : memref<*xf32> to memref<*xf32>
    return
  }
}

// -----

!deep = memref<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>

// expected-error @below {{an array has 17 axes; the limit is}}
module {
  func.func @too_many_axes(%x: !deep, %y: !deep) {
    memref.copy %x, %y : !deep to !deep
    return
  }
}

// -----

// expected-error @below {{the runtime has no arrays of vector<8xf32>}}
module {
  func.func @unknown_element(%x: memref<4xvector<8xf32>>, %y: memref<4xvector<8xf32>>) {
    memref.copy %x, %y : memref<4xvector<8xf32>> to memref<4xvector<8xf32>>
    return
  }
}
