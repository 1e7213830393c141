// DEFINE: %{opt} = %mlir_opt --load-dialect-plugin=%plugin --load-pass-plugin=%plugin

// RUN: %{opt} %corpus/linear_gelu_erf.mlir \
// RUN:     --pass-pipeline='builtin.module(canonicalize,mublaslt-pipeline{target=host})' | FileCheck %s --check-prefix=LOWERED
// LOWERED-NOT: linalg.
// LOWERED: llvm.call @mublasltrt_matmul(
// LOWERED-NOT: linalg.

// Options go in; locations and diagnostics come back.
// RUN: %{opt} %s --verify-diagnostics --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:     --pass-pipeline='builtin.module(convert-linalg-to-mublaslt{remarks emulation=bf16x9},one-shot-bufferize)' \
// RUN:     | FileCheck %s
// RUN: not %{opt} %s --pass-pipeline='builtin.module(mublaslt-pipeline{numerics=loose})' 2>&1 \
// RUN:     | FileCheck %s --check-prefix=ERROR
// ERROR-NOT: Traceback
// ERROR: stock-mlir-opt.mlir:{{[0-9]+}}:{{[0-9]+}}: error: {{.*}}'loose'

// The dialect alone needs no Python.
// RUN: env MUBLASLT_PYTHON=absent %mlir_opt --load-dialect-plugin=%plugin %S/../dialect/invalid-shapes.mlir \
// RUN:     --split-input-file --verify-diagnostics
// RUN: not env MUBLASLT_PYTHON=absent %{opt} %s --pass-pipeline='builtin.module(mublaslt-pipeline)' 2>&1 \
// RUN:     | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: mublaslt-pipeline: cannot find Python; set MUBLASLT_PYTHON

// CHECK: mublaslt.matmul ins({{.*}} : memref<5x7xf32
// CHECK-SAME: #mublaslt.emulation<kind = bf16x9
// CHECK-SAME: stock-mlir-opt.mlir":{{[0-9]+}}:8
// CHECK: return {{.*}} loc("layer 3")
func.func @main(%a: tensor<5x7xf32>, %b: tensor<7x11xf32>, %c: tensor<5x11xf32>) -> tensor<5x11xf32> {
  // expected-remark @+1 {{lowered}}
  %d = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x11xf32>) outs(%c : tensor<5x11xf32>) -> tensor<5x11xf32>
  return %d : tensor<5x11xf32> loc("layer 3")
}
