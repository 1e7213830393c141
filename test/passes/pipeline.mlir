// No SDK is needed to lower for a target.
// RUN: mublaslt-opt %s --mublaslt-pipeline=target=musa -o %t.musa
// RUN: FileCheck %s --check-prefixes=CHECK,MUSA < %t.musa
// RUN: FileCheck %s --check-prefix=GONE < %t.musa
// RUN: mublaslt-opt %s --mublaslt-pipeline | FileCheck %s --check-prefixes=CHECK,HOST

// Every pass that has one of these options refuses a bad value in the same words.
// RUN: not mublaslt-opt %s --mublaslt-pipeline=target=tpu 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: not mublaslt-opt %s --mublaslt-pipeline=numerics=loose 2>&1 | FileCheck %s --check-prefix=NUMERICS
// RUN: not mublaslt-opt %s --mublaslt-pipeline=profile=%t.none 2>&1 | FileCheck %s --check-prefix=ABSENT
// RUN: not mublaslt-opt %s --mublaslt-pipeline=profile=%s 2>&1 | FileCheck %s --check-prefix=PROFILE
// TARGET: error: there is no target 'tpu'; the targets are: host,
// NUMERICS: error: numerics is 'loose', but must be one of: strict, default, fast
// ABSENT: error: cannot read the profile
// PROFILE: error: cannot use the profile

// GONE-NOT: {{linalg\.|mublaslt\.(matmul|launch)|@abort|@malloc}}

// CHECK-DAG: llvm.func @mublaslt_entry_main(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr, %{{.*}}: i32) -> i32
// CHECK-DAG: llvm.call @mublasltrt_matmul(
// CHECK-DAG: llvm.call @mublasltrt_launch(
// CHECK-DAG: llvm.call @mublasltrt_call_fail(
// MUSA-DAG: __global__
// MUSA-DAG: "musa\00"
// HOST-DAG: "host\00"
func.func @main(%x: tensor<?x?xf32>, %w: tensor<?x11xf32>, %c: tensor<?x11xf32>) -> tensor<?x11xf32> {
  %d = linalg.matmul ins(%x, %w : tensor<?x?xf32>, tensor<?x11xf32>)
      outs(%c : tensor<?x11xf32>) -> tensor<?x11xf32>
  %y = linalg.exp ins(%d : tensor<?x11xf32>) outs(%c : tensor<?x11xf32>) -> tensor<?x11xf32>
  return %y : tensor<?x11xf32>
}
