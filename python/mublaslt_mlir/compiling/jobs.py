"""The worker's job for `compile`. Naming it must be cheap, so it imports the passes as it runs."""

from __future__ import annotations

import mublaslt_dialect
from mublaslt_mlir.compiling.options import Options
from mublaslt_mlir.compiling.program import Program
from mublaslt_mlir.compiling.source import Source


def build_program(source: Source, options: Options) -> Program:
    from mublaslt_mlir.compiling.codegen import emit_object
    from mublaslt_mlir.compiling.lowering import lower, with_frozen_of_source
    from mublaslt_mlir.compiling.parser import parse

    module = parse(source, mublaslt_dialect.new_context())
    options = with_frozen_of_source(options, module)
    signature, report = lower(module, options)
    code = emit_object(module, options.cpu, options.cpu_features)
    return Program(options.target, signature, options.frozen, report, code)
