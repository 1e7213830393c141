"""Matrix products on arrays, for users who have no MLIR. They go through the dialect."""

from mublaslt_mlir.direct.products import Algorithm, Matmul, matmul
from mublaslt_mlir.direct.structured import diagonal_multiply, symmetric_multiply, triangular_solve

__all__ = [
    "Algorithm",
    "Matmul",
    "diagonal_multiply",
    "matmul",
    "symmetric_multiply",
    "triangular_solve",
]
