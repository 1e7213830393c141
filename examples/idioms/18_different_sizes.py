"""Problems of different sizes in one pair of buffers: the equal ones become one batched call."""

import itertools

from idiom import Idiom

ROWS = [64] * 4 + [16] * 3 + [40]
STARTS = [0, *itertools.accumulate(ROWS)]
TOTAL = STARTS.pop()

PROBLEM = """
  %a{i} = tensor.extract_slice %a[{start}, 0] [{rows}, 128] [1, 1] : !all to {part}
  %b{i} = tensor.extract_slice %b[{i}, 0, 0] [1, 128, 128] [1, 1, 1] : !weights to !weight
  %zero{i} = arith.constant dense<0.0> : {part}
  %d{i} = linalg.matmul ins(%a{i}, %b{i} : {part}, !weight) outs(%zero{i} : {part}) -> {part}"""
PARTS = [f"tensor<{rows}x128xf32>" for rows in ROWS]
PROBLEMS = [
    PROBLEM.format(i=i, start=STARTS[i], rows=ROWS[i], part=part) for i, part in enumerate(PARTS)
]
SOURCE = f"""
!all = tensor<{TOTAL}x128xf32>
!weight = tensor<128x128xf32>
!weights = tensor<{len(ROWS)}x128x128xf32>
func.func @main(%a: !all, %b: !weights) -> !all {{{"".join(PROBLEMS)}
  %d = tensor.concat dim(0) {", ".join(f"%d{i}" for i in range(len(ROWS)))}
      : ({", ".join(PARTS)}) -> !all
  return %d : !all
}}
"""


def reference(xp, a, b):
    return xp.concatenate([a[STARTS[i] : STARTS[i] + rows] @ b[i] for i, rows in enumerate(ROWS)])


IDIOM = Idiom(
    SOURCE,
    lambda random, m, n, k: [random(TOTAL, 128), random(len(ROWS), 128, 128)],
    reference,
    gemms=3,
    kernels=1,
)

if __name__ == "__main__":
    IDIOM.check()
