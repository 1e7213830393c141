"""The less common ways to write a computation. On a device, each must become a kernel."""

import numpy as np

import mublaslt_mlir as ml

SOURCE = """
!t = tensor<3x10xf32>
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func @main(%x: !t, %v: tensor<10xf32>, %bytes: tensor<10xui8>, %scale: f32, %n: index)
    -> (!t, !t, tensor<?x10xf32>, tensor<10xf32>, tensor<10xi32>, tensor<10xf32>) {
  %empty = tensor.empty() : !t
  %scales = tensor.splat %scale : !t
  %scaled = linalg.mul ins(%x, %scales : !t, !t) outs(%empty : !t) -> !t
  %shifted = linalg.elementwise kind=#linalg.elementwise_kind<add>
      indexing_maps = [#all, #column, #all]
      ins(%scaled, %v : !t, tensor<10xf32>) outs(%empty : !t) -> !t
  %named = linalg.map { math.absf } ins(%shifted : !t) outs(%empty : !t)

  // Only the branch that is taken may read, or assert.
  %delayed = tensor.generate {
  ^bb0(%i: index, %j: index):
    %two = arith.constant 2 : index
    %late = arith.cmpi sge, %j, %two : index
    %value = scf.if %late -> f32 {
      cf.assert %late, "unreachable"
      %from = affine.apply affine_map<(j) -> (j - 2)>(%j)
      %element = tensor.extract %x[%i, %from] : !t
      scf.yield %element : f32
    } else {
      scf.yield %scale : f32
    }
    tensor.yield %value : f32
  } : !t

  %nothing = tensor.empty(%n) : tensor<?x10xf32>
  %repeated = linalg.broadcast ins(%v : tensor<10xf32>) outs(%nothing : tensor<?x10xf32>)
      dimensions = [0]

  %reversed = linalg.generic {
      indexing_maps = [affine_map<(j) -> (9 - j)>, affine_map<(j) -> (j)>],
      iterator_types = ["parallel"]} ins(%v : tensor<10xf32>) outs(%v : tensor<10xf32>) {
  ^bb0(%in: f32, %out: f32):
    %difference = arith.subf %in, %out : f32
    linalg.yield %difference : f32
  } -> tensor<10xf32>

  %integers = tensor.empty() : tensor<10xi32>
  %widened = linalg.map ins(%bytes : tensor<10xui8>) outs(%integers : tensor<10xi32>)
      (%in: ui8, %out: i32) {
    %signless = builtin.unrealized_conversion_cast %in : ui8 to i8
    %wide = arith.extui %signless : i8 to i32
    linalg.yield %wide : i32
  }

  %row = tensor.extract_slice %named[1, 0] [1, 10] [1, 1] : !t to tensor<10xf32>
  return %named, %delayed, %repeated, %reversed, %widened, %row
      : !t, !t, tensor<?x10xf32>, tensor<10xf32>, tensor<10xi32>, tensor<10xf32>
}
"""


def test_less_common_spellings(target):
    x = np.arange(-15, 15, dtype=np.float32).reshape(3, 10)
    v, bytes = np.arange(10, dtype=np.float32) ** 2, np.arange(246, 256).astype(np.uint8)
    named = np.abs(x * 2.5 + v)
    delayed = np.pad(x[:, :8], [(0, 0), (2, 0)], constant_values=2.5)
    wanted = named, delayed, np.tile(v, (4, 1)), v[::-1] - v, bytes, named[1]
    found = ml.compile(SOURCE, target=target)(x, v, bytes, 2.5, 4)
    for got, expected in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(got, expected)
