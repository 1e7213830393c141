// Our passes run among upstream's, as flags and in a textual pipeline.
// RUN: mublaslt-opt %s --linalg-generalize-named-ops --convert-linalg-to-mublaslt=target=musa --canonicalize \
// RUN:     --one-shot-bufferize=bufferize-function-boundaries | FileCheck %s --check-prefix=FLAGS
// RUN: mublaslt-opt %s --dump-pass-pipeline \
// RUN:     --pass-pipeline='builtin.module(func.func(cse),convert-linalg-to-mublaslt{numerics=strict remarks},cse)' 2>&1 \
// RUN:     | FileCheck %s --check-prefix=PIPELINE

// Flags that abridge the output do not abridge what a pass is given.
// RUN: mublaslt-opt %s --convert-linalg-to-mublaslt --mlir-elide-elementsattrs-if-larger=1 --mlir-print-local-scope \
// RUN:     --emit-bytecode | mublaslt-opt | FileCheck %s --check-prefix=WHOLE

// RUN: not mublaslt-opt %s --mublaslt-pipeline=target=tpu 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: not mublaslt-opt %s --mublaslt-pipeline=speed=9 2>&1 | FileCheck %s --check-prefix=OPTION
// RUN: mublaslt-opt --help | FileCheck %s --check-prefix=HELP

// FLAGS-NOT: linalg.generic
// FLAGS: mublaslt.matmul ins({{.*}} : memref<2x3xf32

// PIPELINE: convert-linalg-to-mublaslt{{.*}}numerics=strict
// PIPELINE: opt-passes.mlir:{{[0-9]+}}:8: remark:
// PIPELINE: mublaslt.matmul

// WHOLE: dense<{{..}}1.000000e+00, 2.000000e+00], [3.000000e+00

// TARGET-NOT: Traceback
// TARGET: error: there is no target 'tpu'
// OPTION: no such option speed

// HELP: --canonicalize
// HELP: --mublaslt-pipeline
// HELP: --target

func.func @main(%x: tensor<2x3xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %d = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %d : tensor<2x2xf32>
}
