"""Many small problems, each with its own leading dimension.

A batch has one leading dimension, so one kernel packs the rows, and one call takes them all.
"""

import numpy as np
from idiom import Idiom, iota

SOURCE = """
!pool = tensor<${M}x1536xf32>
!lds = tensor<${M}xi64>
!batch = tensor<${M}x32x32xf32>
func.func @main(%pool: !pool, %lds: !lds, %b: !batch) -> !batch {
  %empty = tensor.empty() : !batch
  %a = linalg.generic {
      indexing_maps = [affine_map<(p, i, j) -> (p)>, affine_map<(p, i, j) -> (p, i, j)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%lds : !lds) outs(%empty : !batch) {
  ^bb0(%ld: i64, %unused: f32):
    %p = linalg.index 0 : index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %pitch = arith.index_cast %ld : i64 to index
    %start = arith.muli %i, %pitch : index
    %at = arith.addi %start, %j : index
    %y = tensor.extract %pool[%p, %at] : !pool
    linalg.yield %y : f32
  } -> !batch
  %zero = arith.constant dense<0.0> : !batch
  %d = linalg.batch_matmul ins(%a, %b : !batch, !batch) outs(%zero : !batch) -> !batch
  return %d : !batch
}
"""


def reference(xp, pool, lds, b):
    problems, steps = iota(xp, len(b), b)[:, None, None], iota(xp, 32, b)
    return pool[problems, steps[:, None] * lds[:, None, None] + steps] @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, 1536), 32 + np.arange(m) % 17, random(m, 32, 32)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
