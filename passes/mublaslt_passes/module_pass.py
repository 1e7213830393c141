"""What a pass is: a frozen dataclass whose fields are its options."""

from __future__ import annotations

import dataclasses
import shlex
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from mlir import ir

from mublaslt_dialect.context import nested_passes_allowed
from mublaslt_dialect.errors import CompileError, Error
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities

PassT = TypeVar("PassT", bound="ModulePass")
ResultT = TypeVar("ResultT")

_BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}


def option(default: str | int | bool, description: str) -> Any:
    """Declares an option. Its type is that of its default."""
    return dataclasses.field(default=default, metadata={"description": description})


@dataclasses.dataclass(frozen=True)
class ModulePass(ABC):
    """A pass over a `builtin.module`. The subclass's docstring documents it."""

    name: ClassVar[str]

    @abstractmethod
    def run(self, module: ir.Operation) -> object:
        """Transforms `module` in place, or raises a `CompileError`."""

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
class TargetPass(ModulePass, Generic[ResultT]):
    """A pass that depends on what its target's library can do."""

    target: str = option("host", "host, musa-sim, cuda or musa.")
    profile: str = option("", "A device profile, which replaces the target's built-in entry.")

    def run(self, module: ir.Operation) -> ResultT:
        return self._run_for(module, profiles.resolve(self.target, self.profile))

    @abstractmethod
    def _run_for(self, module: ir.Operation, capabilities: Capabilities) -> ResultT:
        """The pass itself. One that runs others calls this, so that the profile is read once."""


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
