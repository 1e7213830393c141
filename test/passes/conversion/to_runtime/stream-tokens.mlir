// The checks name every op that queues work or waits.
// DEFINE: %{steps} = grep -E 'func.func @|= gpu[.]|gpu.wait|call @mublaslt_|scf.for|memref.copy|^    }|^    return'
// RUN: split-file %s %t
// RUN: mublaslt-opt %t/chains.mlir --convert-mublaslt-to-runtime=stream=tokens | %{steps} | FileCheck %t/chains.mlir
// RUN: mublaslt-opt %t/synchronous.mlir --gpu-async-region --convert-mublaslt-to-runtime=stream=tokens \
// RUN:   | %{steps} | FileCheck %t/synchronous.mlir
// RUN: mublaslt-opt %t/unclear.mlir --convert-mublaslt-to-runtime=stream=tokens --verify-diagnostics

//--- chains.mlir
!m = memref<4x4xf32>
!t = !gpu.async.token

// CHECK-LABEL: @in_the_callers_chain
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: return
func.func @in_the_callers_chain(%host: !m, %a: !m, %d: !m, %t0: !t) -> !t {
  %t1 = gpu.memcpy async [%t0] %a, %host : !m, !m
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  %t2 = gpu.memcpy async [%t1] %host, %d : !m, !m
  return %t2 : !t
}

// CHECK-LABEL: @carried_by_a_loop
// CHECK-NEXT: scf.for
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @carried_by_a_loop(%a: !m, %d: !m, %n: index, %t0: !t) -> !t {
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%t1 = %t0) -> !t {
    %t2 = gpu.memcpy async [%t1] %a, %d : !m, !m
    mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
    scf.yield %t2 : !t
  }
  return %last : !t
}

// The host reads the result, in the next turn of the loop.
// CHECK-LABEL: @read_by_the_host
// CHECK-NEXT: scf.for
// CHECK-NEXT: memref.copy
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: call @mublaslt_wait
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @read_by_the_host(%host: !m, %a: !m, %d: !m, %n: index, %t0: !t) -> !t {
  %c1 = arith.constant 1 : index
  scf.for %i = %c1 to %n step %c1 {
    memref.copy %d, %host : !m to !m
    mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  }
  return %t0 : !t
}

// CHECK-LABEL: @token_is_not_returned
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: call @mublaslt_wait
// CHECK-NEXT: return
func.func @token_is_not_returned(%a: !m, %d: !m, %t0: !t) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  return
}

// Upstream has the new stream wait for the copy alone.
// CHECK-LABEL: @fork
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: gpu.wait async
// CHECK-NEXT: call @mublaslt_order
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: return
func.func @fork(%host: !m, %a: !m, %d: !m, %t0: !t) -> !t {
  %t1 = gpu.memcpy async [%t0] %a, %host : !m, !m
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  %t2 = gpu.wait async [%t1]
  %t3 = gpu.memcpy async [%t2] %host, %d : !m, !m
  return %t3 : !t
}

// CHECK-LABEL: @unrelated_chain
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: call @mublaslt_wait
// CHECK-NEXT: gpu.wait async
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: return
func.func @unrelated_chain(%host: !m, %a: !m, %d: !m, %t0: !t) -> (!t, !t) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  %t1 = gpu.wait async
  %t2 = gpu.memcpy async [%t1] %host, %d : !m, !m
  return %t0, %t2 : !t, !t
}

//--- synchronous.mlir
!m = memref<4x4xf32>

// One chain takes the place of the three that --gpu-async-region leaves, and the host waits only at its end.
// CHECK-LABEL: @between_copies
// CHECK-NEXT: gpu.wait async
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: scf.for
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: }
// CHECK-NEXT: gpu.memcpy async
// CHECK-NEXT: call @mublaslt_wait
// CHECK-NEXT: gpu.wait [
// CHECK-NEXT: return
func.func @between_copies(%host: !m, %a: !m, %d: !m, %n: index) {
  %c1 = arith.constant 1 : index
  gpu.memcpy %a, %host : !m, !m
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  scf.for %i = %c1 to %n step %c1 {
    mublaslt.matmul ins(%a, %a : !m, !m) c(%d : !m) outs(%d : !m)
  }
  gpu.memcpy %host, %d : !m, !m
  return
}

// CHECK-LABEL: @alone
// CHECK-NEXT: gpu.wait async
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: call @mublaslt_matmul
// CHECK-NEXT: call @mublaslt_wait
// CHECK-NEXT: gpu.wait [
// CHECK-NEXT: return
func.func @alone(%a: !m, %d: !m) {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  mublaslt.matmul ins(%d, %d : !m, !m) outs(%a : !m)
  return
}

//--- unclear.mlir
!m = memref<4x4xf32>

func.func @two_chains(%a: !m, %d: !m) {
  %t0 = gpu.wait async
  %t1 = gpu.wait async
  // expected-error @below {{2 chains of tokens pass mublaslt.matmul, so its stream is unclear}}
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m)
  gpu.wait [%t0, %t1]
  return
}
