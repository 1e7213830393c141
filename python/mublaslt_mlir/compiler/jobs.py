"""The worker's job for `compile`. Naming it must be cheap, so it imports the passes as it runs."""

from __future__ import annotations

import mublaslt_dialect
from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import Source
from mublaslt_mlir.execution.program import Program


def build_program(source: Source, options: Options) -> Program:
    from mublaslt_mlir.compiler.codegen import emit_object
    from mublaslt_mlir.compiler.lowering import lower, with_frozen_of_source
    from mublaslt_mlir.compiler.parser import parse

    module = parse(source, mublaslt_dialect.new_context())
    options = with_frozen_of_source(options, module)
    signature, report = lower(module, options)
    code = emit_object(module, options.cpu, options.cpu_features)
    return Program(options.target, signature, options.frozen, report, code)
