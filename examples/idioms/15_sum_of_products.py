"""Three products under one bias and ReLU: each call adds to the last one's result."""

from idiom import Idiom

SOURCE = """
func.func @main(%a: !a, %b: !b, %a2: !a, %b2: !b, %a3: !a, %b3: !b,
                %bias: tensor<${N}xf32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !d) -> !d
  %d2 = linalg.matmul ins(%a2, %b2 : !a, !b) outs(%zero : !d) -> !d
  %d3 = linalg.matmul ins(%a3, %b3 : !a, !b) outs(%zero : !d) -> !d
  %two = arith.addf %d, %d2 : !d
  %three = arith.addf %two, %d3 : !d
  %biased = linalg.generic #with_column ins(%three, %bias : !d, tensor<${N}xf32>)
      outs(%three : !d) {
  ^bb0(%x: f32, %v: f32, %unused: f32):
    %y = arith.addf %x, %v : f32
    linalg.yield %y : f32
  } -> !d
  %r = arith.maximumf %biased, %zero : !d
  return %r : !d
}
"""


def reference(xp, a, b, a2, b2, a3, b3, bias):
    return (a @ b + a2 @ b2 + a3 @ b3 + bias).clip(0)


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(*shape) for shape in [(m, k), (k, n)] * 3 + [(n,)]],
    reference,
    gemms=3,
    kernels=0,
)

if __name__ == "__main__":
    IDIOM.check()
