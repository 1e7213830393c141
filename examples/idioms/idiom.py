"""What the idioms share. Run one as `python examples/idioms/01_narrow_inputs.py [TARGET]`."""

from __future__ import annotations

import string
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import mublaslt_mlir as ml

# Each source may use these types, maps and constants. $M, $N and $K are the sizes.
_PREAMBLE = """
!a = tensor<${M}x${K}xf32>
!b = tensor<${K}x${N}xf32>
!d = tensor<${M}x${N}xf32>
!row = tensor<${M}xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#each = {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
#with_row = {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
#with_column = {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
#over_rows = {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
"""
Random = Callable[..., Any]


@dataclass(frozen=True)
class Idiom:
    source: str
    inputs: Callable[[Random, int, int, int], list[Any]]
    """Makes the arguments, from a source of random f32 arrays and M, N and K."""
    reference: Callable[..., Any]
    """The same function on `xp`, which is NumPy here and PyTorch in the benchmark."""
    gemms: int
    kernels: int
    tolerance: float = 1e-5
    """Relative to the largest expected value."""
    options: dict[str, Any] = field(default_factory=dict)

    def compile(self, target: str, m: int, n: int, k: int) -> Any:
        source = string.Template(_PREAMBLE + self.source).substitute(M=m, N=n, K=k)
        return ml.compile(source, target=target, **self.options)

    def arguments(self, m: int, n: int, k: int) -> list[Any]:
        rng = np.random.default_rng(0)
        return self.inputs(lambda *shape: rng.standard_normal(shape, np.float32), m, n, k)

    def check(self, target: str = "") -> None:
        """Asserts the result, and how many GEMM calls, kernels and copies it took."""
        function = self.compile(target or "".join(sys.argv[1:2]) or "host", 48, 80, 64)
        arguments = self.arguments(48, 80, 64)
        found = function(*arguments)
        exact = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments]
        expected = self.reference(np, *exact)
        limit = self.tolerance * np.abs(expected).max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=limit, equal_nan=False)
        counters = function.counters()
        work = counters["gemm_calls"], counters["kernel_launches"], counters["copies"]
        assert work == (self.gemms, self.kernels, 0), work
        print(f"{function.report}\nGEMM calls: {self.gemms}; kernels: {self.kernels}")


def cast(xp: Any, array: Any, dtype: str) -> Any:
    """Casts in PyTorch. NumPy stays in f64, since it is the reference."""
    return array if xp is np else array.to(getattr(xp, dtype))


def iota(xp: Any, length: int, like: Any) -> Any:
    return np.arange(length) if xp is np else xp.arange(length, device=like.device)
