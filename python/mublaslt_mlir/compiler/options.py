"""The options that decide what code is compiled, checked before any work is done."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import CompileError
from mublaslt_mlir import probe
from mublaslt_mlir.execution import llvm
from mublaslt_passes.target import targets
from mublaslt_passes.target.numerics import Numerics


@dataclass(frozen=True)
class Options:
    target: str
    entry: str | None
    numerics: str
    emulation: str
    profile: str
    frozen: tuple[int, ...]
    require: str
    cpu: str
    cpu_features: str
    in_place: tuple[int, ...] = ()

    @staticmethod
    def checked(
        target: str = "host",
        entry: str | None = None,
        numerics: str = "default",
        emulation: Emulation | str | None = None,
        profile: str | os.PathLike[str] | None = None,
        frozen: Iterable[int] = (),
        require: str | Iterable[str] = (),
        in_place: Iterable[int] = (),
    ) -> Options:
        """Options for this machine. The first for a device may run the probe."""
        _require_type("target", target, str, "a name")
        _require_type("entry", entry, str | None, "a function's name")
        _require_type("numerics", numerics, str, "a name")
        _require_type("emulation", emulation, Emulation | str | None, "an Emulation")
        _require_type("profile", profile, str | os.PathLike | None, "a path")
        targets.capabilities(target)
        Numerics.named(numerics)
        if emulation and isinstance(emulation, str):
            emulation = Emulation.parse(emulation)
        return Options(
            target,
            entry,
            numerics,
            str(emulation or ""),
            probe.device_profile(target) if profile is None else os.fspath(profile),
            _indices("frozen", frozen),
            joined_requirements(require),
            *llvm.host_cpu(),
            in_place=_indices("in_place", in_place),
        )


def dump_folder() -> Path | None:
    """Where each compile writes its stages. It changes no code, so it is in no cache key."""
    folder = os.environ.get("MUBLASLT_DUMP")
    return Path(folder) if folder else None


def _require_type(name: str, value: object, wanted: object, description: str) -> None:
    if not isinstance(value, wanted):  # type: ignore[arg-type]
        raise CompileError(f"{name} is {value!r}, but must be {description}")


def _indices(name: str, given: Iterable[int]) -> tuple[int, ...]:
    try:
        return tuple(sorted({operator.index(index) for index in given}))
    except TypeError:
        raise CompileError(f"{name} is {given!r}, but must list argument indices") from None


def joined_requirements(require: str | Iterable[str]) -> str:
    try:
        return require if isinstance(require, str) else ",".join(require)
    except TypeError:
        raise CompileError(f"require is {require!r}, but must list names") from None
