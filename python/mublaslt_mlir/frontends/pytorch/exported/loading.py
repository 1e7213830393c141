"""Reads a `.pt2` file."""

from __future__ import annotations

import contextlib
import importlib
import logging
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.export import ExportedProgram

from mublaslt_dialect.errors import CompileError

_UNREGISTERED = re.compile(r"Deserializing ([\w.]+)\.\w+ in pytree is not registered")


def load(path: Path) -> ExportedProgram:
    """The file is trusted as a pickle is, since PyTorch may unpickle parts of it."""
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is no file of torch.export.save, or is cut off")
        return _load(path)
    except Exception as error:  # Each layer, from zip to the graph, has its own kinds.
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise CompileError(f"cannot read {path}: {reason}") from error


def _load(path: Path) -> ExportedProgram:
    try:
        with _first_cause_raised(), warnings.catch_warnings(), path.open("rb") as file:
            warnings.filterwarnings("ignore", "The given buffer is not writable")
            return torch.export.load(file)
    except RuntimeError as error:
        # The class of a result, such as those of `transformers`, registers as it is imported.
        missing = _UNREGISTERED.search(str(error))
        if missing is None or missing[1] in sys.modules:
            raise
    importlib.import_module(missing[1])
    return _load(path)


@contextlib.contextmanager
def _first_cause_raised() -> Iterator[None]:
    """PyTorch logs why it failed, tries an older format, and raises only that it failed."""
    causes: list[BaseException] = []

    def keep(record: logging.LogRecord) -> bool:
        cause = record.exc_info[1] if record.exc_info else None
        causes.extend([cause] if cause else [])
        return cause is None

    logger = logging.getLogger("torch.export")
    logger.addFilter(keep)
    try:
        yield
    except RuntimeError as error:
        raise (causes[0] if causes else error) from None
    finally:
        logger.removeFilter(keep)
