"""Adding the dialect to an MLIR context."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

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


@contextlib.contextmanager
def nested_passes_allowed(context: ir.Context) -> Iterator[None]:
    """For a Python pass that a `PassManager` is running, and that runs upstream passes itself.

    Those extend the context, which MLIR answers with an abort while a manager runs, for fear of
    its threads. It cannot run a Python pass beside another, so here that is safe.
    """
    library, handle = native.library("MublasltPython"), native.pointer(context)
    library.mublasltLeavePassExecution(handle)
    try:
        yield
    finally:
        library.mublasltResumePassExecution(handle)
