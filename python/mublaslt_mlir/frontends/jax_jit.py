"""`jit`: compiles a JAX function."""

from __future__ import annotations

import functools
import inspect
import os
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import ArgumentError

from .extras import require

if TYPE_CHECKING:
    from .jaxprs.executable import Executable

_MOST_VERSIONS = 256


def jit(
    function: Callable[..., Any],
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    target: str | None = None,
    numerics: str = "default",
    emulation: Emulation | str | None = None,
    profile: str | os.PathLike[str] | None = None,
    tune: bool = False,
) -> Jitted:
    """Like `jax.jit`: arguments and results are pytrees, and each new shape is compiled once.

    Take gradients inside, as `jit(jax.grad(loss))`. Under one of JAX's own transformations the
    function is traced as if it had not been wrapped. `target` follows the arrays' device unless it
    is given; the other options are those of `compile`.
    """
    numbers = [static_argnums] if isinstance(static_argnums, int) else list(static_argnums)
    names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames)
    settings = {
        "static_argnums": numbers,
        "static_argnames": names,
        "target": target,
        "numerics": numerics,
        "emulation": emulation,
        "profile": profile,
        "tune": tune,
    }
    return Jitted(function, settings)


class Jitted:
    """What `jit` returns."""

    def __init__(self, function: Callable[..., Any], settings: Mapping[str, Any]) -> None:
        self._jax = require("jax", "jax")
        functools.update_wrapper(self, function, updated=())
        self.function, self.settings = function, settings
        self._in_xla = _jax_jit(self._jax, function, settings)
        self._static = _static_parameters(function, settings)
        self._versions: dict[object, Executable] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        jax, config = self._jax, self._jax.config
        is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((args, kwargs)))
        if is_traced:
            return self.function(*args, **kwargs)
        if config.jax_disable_jit or config.jax_debug_nans or config.jax_debug_infs:
            return self._in_xla(*args, **kwargs)
        executable, arrays = self._prepare(args, kwargs)
        return executable(arrays)

    def _prepare(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Executable, list[Any]]:
        """The version for these arguments, and the arrays to call it with."""
        jax = self._jax
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        static = {
            key: value
            for key, value in given.items()
            if key in self._static or (isinstance(key, int) and key - len(args) in self._static)
        }
        keys = tuple(key for key in given if key not in static)
        leaves, tree = jax.tree.flatten([given[key] for key in keys])
        arrays = [x if isinstance(x, jax.Array) else _as_array(jax, x) for x in leaves]
        signature = (
            _settings_reader(jax)(),
            tree,
            keys,
            tuple((key, type(value), value) for key, value in static.items()),
            tuple((array.aval, array.sharding, array.committed) for array in arrays),
        )
        try:
            executable = self._versions.get(signature)
        except TypeError as error:
            raise ArgumentError(f"a static argument must be hashable: {error}") from None
        if executable is not None:
            return executable, arrays

        def flat_function(*traced: Any) -> Any:
            values = static | dict(zip(keys, jax.tree.unflatten(tree, traced), strict=True))
            positional = [values.pop(index) for index in range(len(args))]
            return self.function(*positional, **values)

        from .jaxprs.executable import Executable

        options = {k: v for k, v in self.settings.items() if not k.startswith("static_")}
        executable = Executable(flat_function, arrays, **options)
        if len(self._versions) >= _MOST_VERSIONS:
            self._versions.clear()
        if executable.reusable:
            self._versions[signature] = executable
        return executable, arrays


@functools.cache
def _settings_reader(jax: Any) -> Callable[[], Hashable]:
    """A function that gives one object for each combination of the settings that change a trace.

    JAX does not publish which those are. But they key its own cache, so this is traced anew
    exactly when a function under `jax.jit` would be.
    """

    @jax.tree_util.register_static
    class Settings:
        pass

    reader: Callable[[], Hashable] = jax.jit(lambda: Settings())
    return reader


def _jax_jit(jax: Any, function: Callable[..., Any], settings: Mapping[str, Any]) -> Any:
    """The function under `jax.jit`, which checks it against the static parameters."""
    static = {name: settings[name] or None for name in ("static_argnums", "static_argnames")}
    try:
        return jax.jit(function, **static)
    except (TypeError, ValueError) as error:
        raise ArgumentError(str(error)) from None


def _as_array(jax: Any, value: object) -> Any:
    if isinstance(value, getattr(jax, "Ref", ())):
        return value
    try:
        # Under an outer `jax.jit` the copy would otherwise be a tracer.
        with jax.ensure_compile_time_eval():
            return jax.device_put(value)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"an argument of type {type(value).__name__} is no array; "
            "name it in static_argnums or static_argnames"
        ) from None


def _static_parameters(function: Callable[..., Any], settings: Mapping[str, Any]) -> set[Hashable]:
    """Positions and names, so that a static parameter may be passed either way."""
    static = {*settings["static_argnums"], *settings["static_argnames"]}
    if not static:
        return static
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and static & {index, parameter.name}:
            static |= {index, parameter.name}
    return static
