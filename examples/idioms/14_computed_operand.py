"""An operand made from its indices and a small vector: one kernel writes it."""

from idiom import Idiom, iota

SOURCE = """
func.func @main(%rates: !row, %b: !b) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %empty = tensor.empty() : !a
  %a = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%rates : !row) outs(%empty : !a) {
  ^bb0(%rate: f32, %unused: f32):
    %j = linalg.index 1 : index
    %whole = arith.index_cast %j : index to i32
    %position = arith.sitofp %whole : i32 to f32
    %angle = arith.mulf %rate, %position : f32
    %y = math.cos %angle : f32
    linalg.yield %y : f32
  } -> !a
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  return %d : !d
}
"""


def reference(xp, rates, b):
    return xp.cos(rates[:, None] * iota(xp, len(b), b)) @ b


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m) / k, random(k, n)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
