// The other files of this folder show each spelling that is matched, and each reason for a miss.
// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt='remarks require=lowered,bias,relu' \
// RUN:   --verify-diagnostics | FileCheck %s
// RUN: not mublaslt-opt %s --convert-linalg-to-mublaslt=require=relu:2 2>&1 | FileCheck %s --check-prefix=LOST
// RUN: not mublaslt-opt %s --convert-linalg-to-mublaslt=require=silly 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not mublaslt-opt %s --convert-linalg-to-mublaslt=require=relu:x 2>&1 | FileCheck %s --check-prefix=NUMBER
// RUN: not mublaslt-opt %s --convert-linalg-to-mublaslt=report=%s/x 2>&1 | FileCheck %s --check-prefix=UNWRITABLE
// RUN: not mublaslt-opt %s --mublaslt-start-report --convert-linalg-to-mublaslt \
// RUN:   --convert-linalg-to-mublaslt 2>&1 | FileCheck %s --check-prefix=TWICE

// LOST: error: require asks for relu in at least 2 of the calls, but it is in 1
// NAME: error: require names 'silly', but must name one of: lowered,
// NUMBER: error: require has 'relu:x', but a count is a number after an epilogue's name
// UNWRITABLE: error: cannot write the report to {{.*}}: Not a directory
// TWICE: error: the module is already converted; run --mublaslt-report first

!x = tensor<5x7xf32>
!w = tensor<11x7xf32>
!d = tensor<5x11xf32>

// A Linear layer and its ReLU become one op.
// CHECK-LABEL: @linear_relu
// CHECK-SAME: (%[[X:.*]]: tensor<5x7xf32>, %[[W:.*]]: tensor<11x7xf32>, %[[BIAS:.*]]: tensor<11xf32>)
// CHECK: %[[Y:.*]] = mublaslt.matmul ins(%[[X]], %[[W]] : {{.*}}) bias(%[[BIAS]] :
// CHECK-SAME: epilogue = #mublaslt.epilogue<bias, relu>, transpose_b
// CHECK-NEXT: return %[[Y]]
func.func @linear_relu(%x: !x, %w: !w, %bias: tensor<11xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %empty = tensor.empty() : tensor<7x11xf32>
  %turned = linalg.transpose ins(%w : !w) outs(%empty : tensor<7x11xf32>) permutation = [1, 0]
  // expected-remark @below {{lowered, absorbed transpose_b, bias, relu}}
  %d = linalg.matmul ins(%x, %turned : !x, tensor<7x11xf32>) outs(%zero : !d) -> !d
  %rows = linalg.broadcast ins(%bias : tensor<11xf32>) outs(%zero : !d) dimensions = [0]
  %biased = arith.addf %d, %rows : !d
  %y = arith.maximumf %biased, %zero : !d
  return %y : !d
}

// What the library cannot do stays after the call, and the remark says why.
// CHECK-LABEL: @linear_exp
// CHECK: %[[D:.*]] = mublaslt.matmul
// CHECK-NEXT: math.exp %[[D]]
func.func @linear_exp(%x: !x, %w: tensor<7x11xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  // expected-remark @below {{unknown_epilogue}}
  %d = linalg.matmul ins(%x, %w : !x, tensor<7x11xf32>) outs(%zero : !d) -> !d
  %y = math.exp %d : !d
  return %y : !d
}
