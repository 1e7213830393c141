"""A bounded store of bytes on disk, which any number of processes may share.

An entry is a file that holds a version line, the SHA-256 of its contents, and those contents. It
is renamed into place whole, so a writer that is killed leaves only a temporary file behind.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from mublaslt_mlir.files import PARTIAL, pickled_pieces, renamed_to

_Value = TypeVar("_Value")

_VERSION_LINE = b"mublaslt-mlir cache entry 1\n"
_DIGEST_BYTES = 32
_DEFAULT_MEGABYTES = 1024
_ENTRY = ".entry"
_ABANDONED_AFTER_SECONDS = 3600


def cache_directory() -> Path:
    if chosen := os.environ.get("MUBLASLT_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "mublaslt-mlir")


@functools.cache
def installation_key() -> bytes:
    """Part of a key that changes with our own code, and with MLIR's."""
    digest = hashlib.sha256()
    libraries = [*_package_folder("mlir").glob("_mlir_libs/libMLIRPythonCAPI.so")]
    for package in ("mublaslt_dialect", "mublaslt_passes", "mublaslt_mlir"):
        folder = _package_folder(package)
        for path in sorted(folder.rglob("*.*")):
            if path.parent.name == "_native":
                libraries.append(path)
            elif path.parent.name != "__pycache__" and path.is_file():
                digest.update(os.fsencode(path.relative_to(folder)) + path.read_bytes())
    # These are too large to read at each start.
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.lstat, libraries)]
    digest.update(repr(stamps).encode())
    return digest.digest()


def _package_folder(package: str) -> Path:
    specification = importlib.util.find_spec(package)
    assert specification and specification.submodule_search_locations
    return Path(next(iter(specification.submodule_search_locations)))


class DiskCache:
    """One folder of the user's cache. A key is a sequence of byte strings.

    Trouble with the disk is a warning, never an error.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def read(self, key: Iterable[bytes]) -> bytes | None:
        return self._read(key, lambda file: file.read())

    def read_object(self, key: Iterable[bytes]) -> Any:
        """What `write_object` stored, or None."""
        return self._read(key, pickle.load)

    def write_object(self, key: Iterable[bytes], value: object) -> None:
        self.write(key, *pickled_pieces(value))

    def _read(self, key: Iterable[bytes], parse: Callable[[BinaryIO], _Value]) -> _Value | None:
        if not _capacity():
            return None
        path = self._path(key)
        try:
            with path.open("rb") as file:
                head = file.read(len(_VERSION_LINE) + _DIGEST_BYTES)
                # In pieces, so that a large entry is in memory only once.
                if head != _head(iter(functools.partial(file.read, 1 << 18), b"")):
                    warnings.warn(f"ignoring the damaged cache entry {path}", stacklevel=3)
                    return None
                file.seek(len(head))
                contents = parse(file)
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return contents

    def write(self, key: Iterable[bytes], *pieces: bytes) -> None:
        capacity = _capacity()
        if sum(map(len, pieces)) >= capacity:
            return
        path = self._path(key)
        try:
            # Entries may hold code, so others must not be able to plant them.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with renamed_to(path) as temporary:
                temporary.touch(mode=0o600, exist_ok=False)
                with temporary.open("wb") as file:
                    file.writelines([_head(pieces), *pieces])
            _trim(path, capacity)
        except OSError as error:
            warnings.warn(
                f"cannot write to the cache in {path.parent}: {error.strerror}. "
                "MUBLASLT_CACHE_DIR chooses another folder",
                stacklevel=2,
            )

    def _path(self, key: Iterable[bytes]) -> Path:
        digest = hashlib.sha256(_VERSION_LINE)
        for part in key:
            digest.update(len(part).to_bytes(8, "little"))
            digest.update(part)
        return cache_directory() / self._name / (digest.hexdigest() + _ENTRY)


def _head(pieces: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return _VERSION_LINE + digest.digest()


def _capacity() -> int:
    text = os.environ.get("MUBLASLT_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        warnings.warn(f"ignoring MUBLASLT_CACHE_MB={text}, which is no whole number", stacklevel=2)
        return _DEFAULT_MEGABYTES << 20
    return int(text) << 20


def _trim(newest: Path, capacity: int) -> None:
    """Removes the entries that were used longest ago, and what killed writers left."""
    entries = []
    with os.scandir(newest.parent) as files:
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                age = time.time() - status.st_mtime
                if file.name.endswith(_ENTRY):
                    entries.append((file.name != newest.name, age, status.st_size, file.path))
                elif file.name.endswith(PARTIAL) and age > _ABANDONED_AFTER_SECONDS:
                    os.unlink(file.path)
    for _, _, size, path in sorted(entries):
        capacity -= size
        if capacity < 0:
            Path(path).unlink(missing_ok=True)
