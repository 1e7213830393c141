"""Adding the dialect to an MLIR context."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

from mlir import ir

from mublaslt_dialect import native
from mublaslt_dialect.errors import Error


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


def parse_unverified(text: bytes, parent: ir.Operation) -> ir.Operation:
    """Parses one op into the first block of `parent`. It may use symbols that are not there."""
    parse = native.library("MublasltPython").mublasltParseUnverified
    parse.restype = ctypes.c_bool
    if not parse(native.pointer(parent), text, ctypes.c_size_t(len(text))):
        raise Error("cannot parse the op that the pass was given")
    return parent.regions[0].blocks[0].operations[-1].operation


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
