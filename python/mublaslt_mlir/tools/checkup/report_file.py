"""The file that an owner sends us. It names no folder of theirs."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from mublaslt_mlir.cache import cache_directory
from mublaslt_mlir.files import replacing
from mublaslt_mlir.processes import working_folder

FORMAT, FORMAT_VERSION = "mublaslt-doctor-report", 1

_PACKAGES = "mublaslt-mlir", "numpy", "ml_dtypes", "torch", "torch_musa", "torch-mlir", "jax"
_SETTINGS = (
    "MUBLASLT_AUTOTUNE",
    "MUBLASLT_GRAPHS",
    "MUBLASLT_MEASURE_LIMITS",
    "MUBLASLT_MUSA_COMPILER",
)
_HIDDEN = "<folder>"
_FOLDERS = re.compile(rf"(?:{_HIDDEN}|(?<![\w.>]))/(?:[^\s/'\"]+/)+")


def write_report(path: Path, back_ends: dict[str, Any], targets: dict[str, Any]) -> None:
    report = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "versions": _versions(),
        "settings": {name: os.environ[name] for name in _SETTINGS if name in os.environ},
        "back_ends": back_ends,
        "targets": targets,
    }
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(without_folders(report), indent=1) + "\n")


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "system": platform.platform()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def without_folders(data: Any) -> Any:
    """Of each path in any text, only the file's name stays."""
    if isinstance(data, dict):
        return {key: without_folders(value) for key, value in data.items()}
    if isinstance(data, list):
        return [without_folders(value) for value in data]
    if not isinstance(data, str) or os.sep not in data:
        return data
    # A pattern cannot tell where a name with spaces ends, so the known folders go first.
    for folder in sorted(_known_folders(), key=len, reverse=True):
        data = re.sub(rf"(?<![\w.>]){re.escape(folder)}(?![\w-])", _HIDDEN, data)
    return _FOLDERS.sub(f"{_HIDDEN}/", data)


def _known_folders() -> set[str]:
    folders = os.path.expanduser("~"), working_folder(), tempfile.gettempdir(), sys.prefix
    named = (os.environ.get(name, "") for name in ("MUSA_HOME", "MUBLASLT_BACKEND_DIR"))
    known = (each.rstrip(os.sep) for each in (*folders, *named, str(cache_directory())))
    return {each for each in known if os.path.isabs(each)}
