"""`compile`, for MLIR and for exported programs alike."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from typing import TYPE_CHECKING, Any

from mublaslt_mlir import probe
from mublaslt_mlir.compiler import compiler
from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.extras import require_torch

if TYPE_CHECKING:
    from .pytorch.exported.model import Model


@functools.wraps(compiler.compile)
def compile(source: Any, *arguments: Any, **keywords: Any) -> Any:
    if not is_exported(source):
        return compiler.compile(source, *arguments, **keywords)
    options = inspect.signature(compiler.compile).bind(source, *arguments, **keywords).arguments
    del options["source"]
    model = import_exported(source, options)
    from .pytorch.exported.function import ExportedFunction
    from .pytorch.graph.support import TARGETS

    target = options.setdefault("target", TARGETS.get(model.device.type, "host"))
    if options.get("profile") is None:
        options["profile"] = probe.device_profile(target, model.device.index or 0)
    return ExportedFunction(model, compiler.compile(model.source, **options))


def is_exported(source: Any) -> bool:
    """Whether it is an `ExportedProgram`, or the name of a `.pt2` file."""
    if isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        return name.endswith(".pt2") and "\n" not in name
    return isinstance(source, getattr(sys.modules.get("torch.export"), "ExportedProgram", ()))


def import_exported(source: Any, options: dict[str, Any]) -> Model:
    """`options` are those of `compile`. They are checked first, since tracing takes a while."""
    named = {name: options[name] for name in ("target", "numerics") if name in options}
    numerics = Options.checked(**named, profile="").numerics
    require_torch()
    from .pytorch.exported.importer import import_model

    return import_model(source, numerics)
