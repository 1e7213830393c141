"""Compiles linalg into fused muBLASLt calls, and runs the result."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import (
    ArgumentError,
    CompileError,
    Error,
    ExecutionError,
    TargetError,
)
from mublaslt_passes.report import Record, Report

if TYPE_CHECKING:
    from mublaslt_mlir.direct import (
        Algorithm,
        Matmul,
        diagonal_multiply,
        matmul,
        symmetric_multiply,
        triangular_solve,
    )
    from mublaslt_mlir.execution.function import Function
    from mublaslt_mlir.execution.runtime import (
        clear_plan_cache,
        enable_plan_cache,
        plan_cache_info,
        release_memory,
    )
    from mublaslt_mlir.frontends.explain import explain
    from mublaslt_mlir.frontends.jax_jit import jit
    from mublaslt_mlir.frontends.sources import compile

# Imported on first use, so that mublaslt-opt starts without NumPy and the runtime.
_MODULES = {
    "Algorithm": "direct",
    "Function": "execution.function",
    "Matmul": "direct",
    "clear_plan_cache": "execution.runtime",
    "compile": "frontends.sources",
    "diagonal_multiply": "direct",
    "enable_plan_cache": "execution.runtime",
    "explain": "frontends.explain",
    "jit": "frontends.jax_jit",
    "matmul": "direct",
    "plan_cache_info": "execution.runtime",
    "release_memory": "execution.runtime",
    "symmetric_multiply": "direct",
    "triangular_solve": "direct",
}

__all__ = [
    "Algorithm",
    "ArgumentError",
    "CompileError",
    "Emulation",
    "Error",
    "ExecutionError",
    "Function",
    "Matmul",
    "Record",
    "Report",
    "TargetError",
    "clear_plan_cache",
    "compile",
    "diagonal_multiply",
    "enable_plan_cache",
    "explain",
    "jit",
    "matmul",
    "plan_cache_info",
    "release_memory",
    "symmetric_multiply",
    "triangular_solve",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return __all__
