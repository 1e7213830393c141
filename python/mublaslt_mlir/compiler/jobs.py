"""The worker's jobs for `compile`. Naming one must be cheap, so each imports the passes itself."""

from __future__ import annotations

from dataclasses import replace

from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import Source
from mublaslt_mlir.execution.program import Program


def build_program(source: Source, options: Options) -> Program:
    from mublaslt_mlir.compiler.codegen import emit_object
    from mublaslt_mlir.compiler.lowering import lower

    module, program = lower(source, options)
    return replace(program, code=emit_object(module, options.cpu, options.cpu_features))


def dump_stages(source: Source, options: Options) -> None:
    """The cache holds only machine code, so the passes run again for a dump."""
    from mublaslt_mlir.compiler.lowering import lower

    lower(source, options)
