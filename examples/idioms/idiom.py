"""Checks the idioms against their references: `python examples/idioms/idiom.py [TARGET]`.

The comment at the top of each `.mlir` file has the command that runs it, with what its calls must
absorb, and says how much work it takes. Both hold on `host` and `cuda`. The built-in entry for
`musa` has fewer epilogues, so some idioms take another kernel there.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import references

import mublaslt_mlir as ml


class Idiom:
    def __init__(self, path: Path) -> None:
        self.name, self.source = path.stem, path.read_text()
        self.number = int(self.name[:2])
        [self.require] = re.findall(r"// Run: .* --require=(\S+)", self.source)
        [(gemms, kernels)] = re.findall(r"// Work: (\d+) GEMM calls?, (\d+) kernel", self.source)
        self.gemms, self.kernels = int(gemms), int(kernels)
        self.reference = getattr(references, self.name[3:])
        self.tolerance = references.TOLERANCES.get(self.reference, 1e-5)

    def resized(self, sizes: Sequence[int]) -> str:
        """The source with another M, N and K. They occur only in its aliases of types."""
        wanted = dict(zip("MNK", sizes, strict=True))
        new = {old: wanted[name] for name, old in re.findall(r"\b([MNK]) = (\d+)", self.source)}

        def resize(alias: re.Match[str]) -> str:
            return re.sub(r"(\d+)x", lambda size: f"{new.get(size[1], size[1])}x", alias[0])

        return re.sub(r"(?m)^!\w+ = .*", resize, self.source)

    def arguments(self, function: ml.Function) -> list[Any]:
        rng = np.random.default_rng(0)
        arrays = [
            rng.standard_normal(each.shape).astype(each.element.dtype)
            for each in function.signature.arguments
        ]
        adjust = references.INPUTS.get(self.reference)
        return adjust(*arrays) if adjust else arrays

    def check(self, target: str) -> ml.Function:
        """Asserts the result, and where the file's comment holds, the fusions and the work too."""
        fuses_all = target in ("host", "cuda")
        function = ml.compile(self.source, target, require=self.require if fuses_all else "")
        arguments = self.arguments(function)
        found = function(*arguments)
        exact = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments]
        expected = self.reference(np, *exact)
        limit = self.tolerance * np.abs(expected).max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=limit, equal_nan=False)
        counters = function.counters()
        work = counters["gemm_calls"], counters["kernel_launches"], counters["copies"]
        assert work == (self.gemms, self.kernels, 0) or not fuses_all, work
        return function


IDIOMS = [Idiom(path) for path in sorted(Path(__file__).parent.glob("*.mlir"))]

if __name__ == "__main__":
    for idiom in IDIOMS:
        print(f"{idiom.name}\n{idiom.check(''.join(sys.argv[1:2]) or 'host').report}\n")
