"""Adding the dialect to an MLIR context."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect import native


def register(context: ir.Context) -> None:
    """Loads the dialect into `context`. Doing so twice is harmless."""
    registry = ir.DialectRegistry()
    native.library("MublasltPython").mublasltRegisterDialect(native.pointer(registry))
    context.append_dialect_registry(registry)
    context.get_dialect_descriptor("mublaslt")


def new_context() -> ir.Context:
    """A context with this dialect and upstream's.

    It starts no threads, so it survives `fork` and can run passes written in Python.
    """
    context = ir.Context()
    context.enable_multithreading(False)
    register(context)
    return context
