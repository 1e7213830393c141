// RUN: mublaslt-opt %s --inline --resolve-shaped-type-result-dims --canonicalize --cse | FileCheck %s

!t = tensor<4x4xf32>
!m = memref<4x4xf32>
!z = tensor<4x4xcomplex<f32>>
!i = tensor<4x4xi8>
func.func private @kernel() attributes {mublaslt.kernel}

// CHECK-LABEL: @constant_factors
// CHECK-NEXT: c(%{{[a-z0-9]+}} : tensor<4x4xf32>) outs({{.*}}) {alpha = 5.000000e-01 : f64, beta = -2.000000e+00 : f64}
func.func @constant_factors(%a: !t) -> !t {
  %alpha = arith.constant 0.5 : f32
  %beta = arith.constant dense<-2.0> : tensor<4xf32>
  %d = mublaslt.matmul ins(%a, %a : !t, !t) c(%a : !t) alpha(%alpha : f32) beta(%beta : tensor<4xf32>)
      outs(%a : !t) {beta_vector} -> !t
  return %d : !t
}

// CHECK-LABEL: @defaults_vanish
// CHECK-NEXT: tensor<4x4xf32>) outs(%{{[a-z0-9]+}} : tensor<4x4xf32>) {permute_b = array<i64: 1, 0>} ->
func.func @defaults_vanish(%a: !t) -> !t {
  %one = arith.constant dense<1.0> : tensor<f32>
  %d = mublaslt.matmul ins(%a, %a : !t, !t) alpha(%one : tensor<f32>) outs(%a : !t)
      {permute_a = array<i64: 0, 1>, permute_b = array<i64: 1, 0>} -> !t
  return %d : !t
}

// CHECK-LABEL: @varying_factor_stays
// CHECK: alpha(%{{.*}} : tensor<4xf32>) {{.*}} {alpha_vector}
func.func @varying_factor_stays(%a: !t) -> !t {
  %alpha = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %d = mublaslt.matmul ins(%a, %a : !t, !t) alpha(%alpha : tensor<4xf32>) outs(%a : !t) {alpha_vector} -> !t
  return %d : !t
}

// CHECK-LABEL: @complex_factor
// CHECK-NEXT: {alpha = 0.000000e+00 : f64, alpha_imag = 2.000000e+00 : f64}
func.func @complex_factor(%a: !z) -> !z {
  %alpha = complex.constant [0.0 : f32, 2.0 : f32] : complex<f32>
  %d = mublaslt.matmul ins(%a, %a : !z, !z) alpha(%alpha : complex<f32>) outs(%a : !z) -> !z
  return %d : !z
}

// CHECK-LABEL: @integer_factor
// CHECK-NEXT: {alpha = -3.000000e+00 : f64}
func.func @integer_factor(%a: !i, %e: tensor<4x4xi32>) -> tensor<4x4xi32> {
  %alpha = arith.constant -3 : i32
  %d = mublaslt.matmul ins(%a, %a : !i, !i) alpha(%alpha : i32) outs(%e : tensor<4x4xi32>) -> tensor<4x4xi32>
  return %d : tensor<4x4xi32>
}

// CHECK-LABEL: @casts_fold
// CHECK-NEXT: %[[D:.*]] = mublaslt.matmul ins({{.*}} : tensor<5x7xf32>, tensor<?x?xf32>) outs({{.*}} : tensor<5x11xf32>) -> tensor<5x11xf32>
// CHECK-NEXT: tensor.cast %[[D]]
func.func @casts_fold(%x: tensor<5x7xf32>, %b: tensor<?x?xf32>, %y: tensor<5x11xf32>) -> tensor<?x?xf32> {
  %a = tensor.cast %x : tensor<5x7xf32> to tensor<?x?xf32>
  %e = tensor.cast %y : tensor<5x11xf32> to tensor<?x?xf32>
  %d = mublaslt.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %d : tensor<?x?xf32>
}

// CHECK-LABEL: @sizes_need_no_product
// CHECK-SAME: %[[M:[a-z0-9]+]]: index
// CHECK-NEXT: return %[[M]], %[[M]]
func.func @sizes_need_no_product(%a: tensor<?x4xf32>, %b: !t, %m: index) -> (index, index) {
  %zero = arith.constant 0 : index
  %e = tensor.empty(%m) : tensor<?x4xf32>
  %d = mublaslt.matmul ins(%a, %b : tensor<?x4xf32>, !t) outs(%e : tensor<?x4xf32>) -> tensor<?x4xf32>
  %r = mublaslt.launch @kernel items(%m) group(%m) outs(%e : tensor<?x4xf32>) -> tensor<?x4xf32>
  %rows = tensor.dim %d, %zero : tensor<?x4xf32>
  %items = tensor.dim %r, %zero : tensor<?x4xf32>
  return %rows, %items : index, index
}

// CHECK-LABEL: @effects_stay
// CHECK-NEXT: mublaslt.matmul
// CHECK-NEXT: mublaslt.matmul
// CHECK-NEXT: mublaslt.launch
// CHECK-NEXT: mublaslt.launch {{.*}} {checked}
// CHECK-NEXT: return
func.func @effects_stay(%a: !m, %d: !m, %x: !t, %n: index) {
  mublaslt.matmul ins(%a, %a : !m, !m) c(%d : !m) outs(%d : !m)
  mublaslt.matmul ins(%a, %a : !m, !m) c(%d : !m) outs(%d : !m)
  mublaslt.launch @kernel items(%n) group(%n) ins(%x : !t)
  %unused = mublaslt.launch @kernel items(%n) group(%n) outs(%x : !t) {checked} -> !t
  return
}

func.func private @square(%a: !t) -> !t {
  %d = mublaslt.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
  return %d : !t
}

// CHECK-LABEL: @inlined_and_shared
// CHECK-NEXT: %[[D:.*]] = mublaslt.matmul
// CHECK-NEXT: return %[[D]], %[[D]]
func.func @inlined_and_shared(%a: !t) -> (!t, !t) {
  %first = call @square(%a) : (!t) -> !t
  %second = call @square(%a) : (!t) -> !t
  return %first, %second : !t, !t
}
