"""Writes the stages of a compile to the folder that MUBLASLT_DUMP names."""

from __future__ import annotations

import hashlib
import re
import sys
from pathlib import Path

from mlir import ir

from mublaslt_dialect.errors import Error
from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import UNNAMED, Source
from mublaslt_mlir.files import replacing
from mublaslt_passes.ir.discardable import KERNEL_PRELUDE, SOURCE
from mublaslt_passes.ir.traversal import children
from mublaslt_passes.kernels import OutlineKernels
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.report import Report
from mublaslt_passes.transforms.reporting import FinishReport


def run_and_dump(
    pipeline: Pipeline, module: ir.Operation, source: Source, options: Options, folder: Path
) -> Report:
    """Runs the pipeline. If a pass fails, the module is written as that pass left it."""
    name = pipeline.entry if source.name == UNNAMED else Path(source.name).stem
    digest = hashlib.sha256(repr(options).encode() + source.data).hexdigest()
    dump = _Dump(module, folder, f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:80]}-{digest[:8]}")
    dump.write_module("linalg")
    try:
        return pipeline.run(module, dump.after)
    except Error:
        dump.write_module("failed")
        raise


class _Dump:
    def __init__(self, module: ir.Operation, folder: Path, stem: str) -> None:
        self._module, self._folder, self._stem = module, folder, stem
        self._can_write = True

    def after(self, step: ModulePass, result: object) -> None:
        if isinstance(step, FinishReport) and isinstance(result, Report):
            self.write_module("fused")
            self._write("report.txt", f"{result}\n")
            self._write("report.json", f"{result.to_json()}\n")
        elif isinstance(step, OutlineKernels):
            self.write_module("kernels")
            self._write_device_source()

    def write_module(self, stage: str) -> None:
        self._write(f"{stage}.mlir", str(self._module.get_asm(enable_debug_info=True)))

    def _write_device_source(self) -> None:
        kernels = [op for op in children(self._module) if SOURCE in op.attributes]
        if kernels:
            parts = [self._module.attributes[KERNEL_PRELUDE]]
            parts += [kernel.attributes[SOURCE] for kernel in kernels]
            self._write("kernels.cu", "\n".join(part.value for part in parts))

    def _write(self, suffix: str, text: str) -> None:
        """A dump that cannot be written is no reason to stop the program."""
        if not self._can_write:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / f"{self._stem}.{suffix}") as temporary:
                temporary.write_text(text, encoding="utf-8")
        except (Error, OSError) as error:
            self._can_write = False
            print(f"mublaslt: warning: MUBLASLT_DUMP is of no use: {error}", file=sys.stderr)
