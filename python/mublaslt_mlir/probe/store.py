"""Profiles in the user's cache, one for each device and library version."""

from __future__ import annotations

import atexit
import functools
import hashlib
import json
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mublaslt_dialect.errors import Error
from mublaslt_mlir.cache import cache_directory, installation_key
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.files import replacing
from mublaslt_mlir.probe import stopping
from mublaslt_mlir.probe.timing.setting import measures_limits
from mublaslt_passes.target import profiles, targets

if TYPE_CHECKING:
    from mublaslt_mlir.probe.explore import Findings

_IDENTITY = ("device", "library", "library_version", "runtime_version")


def target_info(target: str, device: int) -> dict[str, Any]:
    return dict(runtime.query("target_info", target.encode(), device))


def device_profile(target: str, device: int = 0) -> str:
    """The path of the device's profile, which the first call makes. Empty without a device."""
    if targets.capabilities(target).unrestricted:
        return ""
    path = _find_or_make(target, device, cache_directory())
    if path and not os.path.exists(path):
        # Someone has cleared the cache.
        _find_or_make.cache_clear()
        path = _find_or_make(target, device, cache_directory())
    return path


@functools.cache
def _find_or_make(target: str, device: int, _cache: Path) -> str:
    if not target_info(target, device)["available"]:
        return ""
    path = cached_path(target, device)
    if os.path.exists(path):
        try:
            profiles.resolve(target, str(path))
        except Error as error:
            warnings.warn(f"{error}. Probing the device again", stacklevel=1)
        else:
            return str(path)
    # A compile that finds its profile need not wait for this import.
    from mublaslt_mlir.probe.explore import probe

    try:
        findings = probe(target, device)
    except Error as error:
        warnings.warn(f"{error}. Using the built-in profile for {target}", stacklevel=1)
        return ""
    if obstacle := stopping.obstacle():
        warnings.warn(
            f"the probe of {target} ended early: {obstacle}. Programs use only what it had seen "
            "to work, until mublaslt-doctor probes again",
            stacklevel=1,
        )
    return str(store(path, profile_text(findings, device)))


def _identity(target: str, device: int) -> dict[str, Any]:
    info = target_info(target, device)
    return {name: info.get(name) for name in _IDENTITY} | {"timed": measures_limits(target)}


def profile_text(findings: Findings, device: int) -> str:
    notes = _identity(findings.capabilities.target, device) | {"failures": findings.failures}
    return profiles.to_json(findings.capabilities, notes)


def cached_path(target: str, device: int) -> Path:
    """Our own version counts too: the runtime's fallbacks are part of what is probed."""
    key = json.dumps(_identity(target, device)).encode() + installation_key()
    return cache_directory() / "profiles" / f"{target}-{hashlib.sha256(key).hexdigest()[:16]}.json"


def store(path: Path, text: str) -> Path:
    """Writes to `path`, or failing that to a file that lasts as long as the process."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_text(text)
    except (Error, OSError) as error:
        warnings.warn(f"cannot cache the device's profile: {error}", stacklevel=1)
    else:
        return path
    try:
        path = Path(tempfile.mkdtemp(prefix="mublaslt-"), path.name)
        atexit.register(_remove, path.parent, os.getpid())
        path.write_text(text)
    except OSError as error:
        raise Error(f"cannot write the device's profile anywhere: {error}") from None
    return path


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
