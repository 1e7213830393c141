"""The worker's jobs for `compile`. Naming one must be cheap, so each imports the passes itself."""

from __future__ import annotations

import gc
from dataclasses import replace

from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import Source
from mublaslt_mlir.compiler.worker import Handover
from mublaslt_mlir.execution.program import Program


def build_program(source: Handover[Source], options: Options) -> Program:
    program = _build(source, options)
    if program.constants:
        gc.collect()  # MLIR's copy goes before the caller gets its own.
    return program


def _build(source: Handover[Source], options: Options) -> Program:
    from mublaslt_mlir.compiler import large_constants
    from mublaslt_mlir.compiler.codegen import emit_object
    from mublaslt_mlir.compiler.lowering import lower

    module, program = lower(source.take(), options)
    constants = large_constants.detach(module)
    code = emit_object(module, options.cpu, options.cpu_features)
    return replace(program, code=code, constants=constants)


def dump_stages(source: Source, options: Options) -> None:
    """The cache holds only machine code, so the passes run again for a dump."""
    from mublaslt_mlir.compiler.lowering import lower

    lower(source, options)


def read_as_linalg(source: Source) -> bytes:
    """The text that the pipeline would start from."""
    from mublaslt_dialect import new_context
    from mublaslt_mlir.compiler.parser import parse

    return str(parse(source, new_context()).get_asm(enable_debug_info=True)).encode()
