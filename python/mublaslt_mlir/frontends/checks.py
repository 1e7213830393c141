"""Tells a mistake of the user's from a program that does not compile."""

from __future__ import annotations

import os
import warnings

from mublaslt_dialect.attributes import Emulation
from mublaslt_mlir.compiler.options import Options
from mublaslt_passes.target import profiles


def check_options(
    target: str,
    numerics: str,
    emulation: Emulation | str | None,
    profile: str | os.PathLike[str] | None,
) -> None:
    """Raises for a bad option, which would otherwise pass for a reason to fall back."""
    options = Options.checked(target, None, numerics, emulation, profile or "")
    profiles.resolve(target, options.profile)


def warn_of_fallback(error: Exception, what: str) -> str:
    """Warns that `what` was not compiled, and returns the reason for the report."""
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    reason = f"compiling it failed ({cause[:300]})"
    warnings.warn(f"mublaslt leaves {what}: {reason}", RuntimeWarning, stacklevel=2)
    return reason
