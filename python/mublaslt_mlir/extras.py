"""Optional dependencies."""

import importlib
import importlib.util
import re
from types import ModuleType

from mublaslt_dialect.errors import Error

_OLDEST_TORCH = (2, 9)


class MissingExtraError(Error, ImportError):
    """A frontend needs a package that is not installed, or is too old."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or says which extra of this distribution brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"cannot import {module} ({error}); it comes with pip install 'mublaslt-mlir[{extra}]'"
        ) from error


def torch_extra() -> str:
    """Beside torch_musa, it is the one that leaves the vendor's torch in place."""
    return "musa" if importlib.util.find_spec("torch_musa") else "torch"


def require_torch() -> ModuleType:
    torch = require("torch", "torch")
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) >= _OLDEST_TORCH:
        return torch
    oldest = ".".join(map(str, _OLDEST_TORCH))
    remedy = (
        f"Install Moore Threads' torch and torch_musa {oldest} or newer. Do not upgrade torch "
        "alone with pip, since torch_musa works only with the vendor's build"
        if torch_extra() == "musa"
        else "A newer one comes with pip install 'mublaslt-mlir[torch]'"
    )
    raise MissingExtraError(
        f"mublaslt-mlir needs torch {oldest} or newer, but this is {torch.__version__}. {remedy}"
    )
