"""What a pass is. One with options of its own is a frozen dataclass, and they are its fields."""

from __future__ import annotations

import dataclasses
import functools
import shlex
from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeVar

from mlir import ir

from mublaslt_dialect.context import nested_passes_allowed
from mublaslt_dialect.errors import CompileError, Error
from mublaslt_passes.ir.discardable import TARGET
from mublaslt_passes.ir.traversal import children
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities, capabilities

PassT = TypeVar("PassT", bound="ModulePass")

_BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}


def option(default: str | int | bool, description: str) -> Any:
    """Declares an option. Its type is that of its default."""
    return dataclasses.field(default=default, metadata={"description": description})


# The options that several passes have.
target_option = functools.partial(option, "host", "host, musa-sim, cuda or musa.")
profile_option = functools.partial(
    option, "", "A device profile, which replaces the target's built-in entry."
)
numerics_option = functools.partial(option, "default", "strict, default, tf32 or fast.")
remarks_option = functools.partial(option, False, "Emit each record of the report as a remark.")
report_option = functools.partial(option, "", "A file to write the report to, as JSON.")
require_option = functools.partial(
    option, "", "Fail unless each holds: `lowered`, `NAME` or `NAME:COUNT`, by commas."
)
vector_bits_option = functools.partial(
    option,
    256,
    "The width of the vectors of the CPU that will run the code. It decides only speed.",
)
entry_option = functools.partial(
    option, "", "The only function to export. By default every public one is."
)
frozen_option = functools.partial(
    option, "", "The arguments whose data never changes: their indices, by commas."
)
in_place_option = functools.partial(
    option, "", "The arguments that are updated where they lie: their indices, by commas."
)


@dataclasses.dataclass(frozen=True)
class ModulePass(ABC):
    """A pass over a `builtin.module`. The subclass's docstring documents it."""

    name: ClassVar[str]
    nests: ClassVar[bool] = False
    """Whether it also runs on a function, and then touches nothing outside it."""

    @abstractmethod
    def run(self, module: ir.Operation) -> object:
        """Transforms `module` in place, or raises a `CompileError`."""

    def options(self) -> dict[str, str]:
        """As a command line spells them."""
        return {
            name.replace("_", "-"): str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in dataclasses.asdict(self).items()
        }

    def steps(self) -> list[ModulePass]:
        """The passes that this one consists of, if it only runs others."""
        return []

    @property
    def __name__(self) -> str:
        """What `PassManager.add` calls the pass."""
        return self.name

    def __call__(self, module: ir.Operation, managed: Any = None) -> None:
        """Runs the pass. A `PassManager` gives its own handle of the pass as `managed`."""
        with module.context, module.location:
            if managed is None:
                self.run(module.operation)
                return
            try:
                with nested_passes_allowed(module.context):
                    self.run(module.operation)
            except Error as error:
                # An exception must not unwind through MLIR's C++.
                module.location.emit_error(str(error))
                managed.signal_pass_failure()

    @classmethod
    def from_options(cls: type[PassT], text: str) -> PassT:
        """Builds the pass from MLIR's option syntax: `key=value key=value`."""
        defaults = {
            field.name.replace("_", "-"): field.default for field in dataclasses.fields(cls)
        }
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise CompileError(f"{cls.name}: cannot read the options {text!r}: {error}") from None
        values = {}
        for word in words:
            key, _, value = word.partition("=")
            if key not in defaults:
                known = ", ".join(defaults) or "none"
                raise CompileError(f"{cls.name} has no option {key!r}; its options are: {known}")
            values[key.replace("-", "_")] = _parse(f"{cls.name}: {key}", value, defaults[key])
        return cls(**values)


@dataclasses.dataclass(frozen=True)
class TargetPass(ModulePass):
    """A pass that depends on what its target's library can do."""

    target: str = target_option()
    profile: str = profile_option()

    def capabilities(self) -> Capabilities:
        return profiles.resolve(self.target, self.profile)


@dataclasses.dataclass(frozen=True)
class ConvertingPass(ModulePass):
    """A pass that converts linalg, and reports on it."""

    target: str = target_option()
    numerics: str = numerics_option()
    emulation: str = option("", "A #mublaslt.emulation attribute, for the ops whose types it fits.")
    profile: str = profile_option()
    remarks: bool = remarks_option()
    report: str = report_option()
    require: str = require_option()


@dataclasses.dataclass(frozen=True)
class LoweringPass(ModulePass):
    """A pass after the conversion, which needs to know only where the target's memory is."""

    target: str = option("", "By default, the one that the module was converted for.")

    def target_of(self, module: ir.Operation) -> str:
        if self.target:
            return self.target
        # A conversion that was nested under the functions has marked those.
        functions = [op for op in children(module) if op.name != "builtin.module"]
        marked = (op for op in (module, *functions) if TARGET in op.attributes)
        targets = sorted({op.attributes[TARGET].value for op in marked})
        if len(targets) > 1:
            raise CompileError(
                f"parts of the module were converted for {' and '.join(targets)}, but a module "
                "has one target; give each a module of its own"
            )
        return str(targets[0]) if targets else ""

    def is_for_device(self, module: ir.Operation) -> bool:
        return capabilities(self.target_of(module) or "host").device_memory


def _parse(label: str, text: str, default: object) -> object:
    if isinstance(default, bool):
        if text.lower() not in _BOOLEANS:
            raise CompileError(f"{label} is {text!r}, but must be true or false")
        return _BOOLEANS[text.lower()]
    if isinstance(default, int):
        try:
            return int(text)
        except ValueError:
            raise CompileError(f"{label} is {text!r}, but must be an integer") from None
    return text
