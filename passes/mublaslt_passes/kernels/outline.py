"""The pass that turns computations on tensors into kernel launches."""

from __future__ import annotations

import dataclasses
from typing import ClassVar

from mlir import ir

from mublaslt_passes.module_pass import ModulePass, option


@dataclasses.dataclass(frozen=True)
class OutlineKernels(ModulePass):
    """Fuses linalg and tensor computations into kernels, each run by a `mublaslt.launch`."""

    name: ClassVar[str] = "mublaslt-outline-kernels"

    target: str = option("host", "The target that runs the kernels.")
    numerics: str = option("default", "strict, default or fast.")

    def run(self, module: ir.Operation) -> None:
        """Outlines the kernels of every function in `module`."""
