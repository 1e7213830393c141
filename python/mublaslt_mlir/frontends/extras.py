"""Optional dependencies."""

import importlib
from types import ModuleType

from mublaslt_dialect.errors import Error


class MissingExtraError(Error, ImportError):
    """A frontend needs a package that is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or says which extra of this distribution brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"cannot import {module} ({error}); it comes with pip install 'mublaslt-mlir[{extra}]'"
        ) from error
