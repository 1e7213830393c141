"""One fused matrix product on arrays, for users who have no MLIR. It goes through the dialect."""

from mublaslt_mlir.direct.products import Algorithm, Matmul, matmul

__all__ = ["Algorithm", "Matmul", "matmul"]
