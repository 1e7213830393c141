"""A bias and a causal mask: the bias joins the call, and the mask is one kernel."""

from idiom import Idiom

SOURCE = """
func.func @main(%a: !a, %b: !b, %bias: tensor<${N}xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %biased = linalg.generic #with_column ins(%d, %bias : !d, tensor<${N}xf32>)
      outs(%d : !d) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %y = arith.addf %x, %v : f32
    linalg.yield %y : f32
  } -> !d
  %r = linalg.generic #each ins(%biased : !d) outs(%biased : !d) {
  ^bb0(%x: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %seen = arith.cmpi ule, %j, %i : index
    %hidden = arith.constant 0.0 : f32
    %y = arith.select %seen, %x, %hidden : f32
    linalg.yield %y : f32
  } -> !d
  return %r : !d
}
"""


def reference(xp, a, b, bias):
    return xp.tril(a @ b + bias)


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(m, k), random(k, n), random(n)],
    reference,
    gemms=1,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
