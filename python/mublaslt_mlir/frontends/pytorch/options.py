"""The `options` and `mode` of `torch.compile`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler.options import joined_requirements
from mublaslt_passes.report.requirements import Requirement

from ..checks import check_options
from ..explanation import Explanation
from .precision import Precision

_TUNES_BY_MODE = {
    "default": False,
    "reduce-overhead": False,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": True,
}


@dataclasses.dataclass(frozen=True)
class Options:
    target: str | None = None
    numerics: str | None = None
    """By default PyTorch's settings decide."""
    emulation: Emulation | str | None = None
    profile: str | os.PathLike[str] | None = None
    tune: bool = False
    frozen: bool = False
    require: str | Sequence[str] = ()
    on_report: Callable[[Explanation], object] | None = None
    replays: bool = False
    """No option: `mode` asks for each graph to be replayed as a whole."""
    precision: Precision = dataclasses.field(default_factory=Precision.current)
    """No option: the settings that Dynamo guards the graph by, also for its backward pass."""

    def __post_init__(self) -> None:
        numerics = "default" if self.numerics is None else self.numerics
        check_options(self.target or "host", numerics, self.emulation, None)
        for name, fits, wanted in (
            ("tune", isinstance(self.tune, bool), "True or False"),
            ("frozen", isinstance(self.frozen, bool), "True or False"),
            ("on_report", self.on_report is None or callable(self.on_report), "a function"),
        ):
            if not fits:
                raise CompileError(f"option {name} must be {wanted}, not {getattr(self, name)!r}")
        object.__setattr__(self, "require", [str(each) for each in self.requirements])

    @property
    def requirements(self) -> list[Requirement]:
        return Requirement.parse_all(joined_requirements(self.require))

    def for_training(self, *, backward: bool) -> Options:
        """With the requirements that a forward, or a backward, graph answers for."""
        own = [
            str(each)
            for each in self.requirements
            if each.is_of_every_product or each.is_of_gradients == backward
        ]
        return dataclasses.replace(self, require=own)

    @staticmethod
    def read(options: Mapping[str, Any] | None, mode: str | None) -> Options:
        fields = (field.name for field in dataclasses.fields(Options))
        names = [name for name in fields if name not in ("replays", "precision")]
        for name in options or ():
            if name not in names:
                raise CompileError(f"unknown option {name!r}; there are {', '.join(names)}")
        if mode is not None and mode not in _TUNES_BY_MODE:
            raise CompileError(f"unknown mode {mode!r}; there are {', '.join(_TUNES_BY_MODE)}")
        settings: dict[str, Any] = {"tune": _TUNES_BY_MODE[mode or "default"], **(options or {})}
        return Options(**settings, replays=mode == "reduce-overhead")
