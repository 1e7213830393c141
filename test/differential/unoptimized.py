"""A job for the compiler's worker, which is the process where LLVM's level is set."""

from unittest import mock

from mublaslt_mlir.compiler import codegen
from mublaslt_mlir.compiler.jobs import build_program as build_optimized


def build_program(source, options):
    with mock.patch.multiple(codegen, _PASSES=b"default<O0>", _DEFAULT_LEVEL=0):
        return build_optimized(source, options)
