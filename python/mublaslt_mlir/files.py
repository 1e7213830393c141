"""Writes a file whole or not at all, and pickles large data without a copy."""

from __future__ import annotations

import contextlib
import pickle
import secrets
import types
from collections.abc import Iterator
from pathlib import Path

from mublaslt_dialect.errors import Error

PARTIAL = ".partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which then becomes `path`. A failure keeps the old file."""
    try:
        if path.exists() and not path.is_file():
            yield path  # A pipe or a device cannot be replaced.
            return
        with renamed_to(path.resolve()) as temporary:
            yield temporary
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def renamed_to(path: Path) -> Iterator[Path]:
    """As `replacing`, but it follows no link and lets an `OSError` through."""
    temporary = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def pickled_pieces(value: object) -> list[bytes]:
    """A pickle, in which each large `bytes` or `bytearray` is a piece and not a copy."""
    pieces: list[bytes] = []
    pickle.dump(value, types.SimpleNamespace(write=pieces.append), pickle.HIGHEST_PROTOCOL)
    return pieces
