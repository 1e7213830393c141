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
from mublaslt_mlir.extras import require

if TYPE_CHECKING:
    from .jaxprs.executable import Executable

_MOST_VERSIONS = 256
_OF_JAX_JIT = "static_argnums", "static_argnames", "donate_argnums", "donate_argnames"


def jit(
    function: Callable[..., Any],
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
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
    settings = {
        "static_argnums": _listed(static_argnums),
        "static_argnames": _listed(static_argnames),
        "donate_argnums": _listed(donate_argnums),
        "donate_argnames": _listed(donate_argnames),
        "target": target,
        "numerics": numerics,
        "emulation": emulation,
        "profile": profile,
        "tune": tune,
    }
    return Jitted(function, settings)


def _listed(parameters: int | str | Iterable[int | str]) -> list[int | str]:
    return [parameters] if isinstance(parameters, int | str) else list(parameters)


class Jitted:
    """What `jit` returns."""

    def __init__(self, function: Callable[..., Any], settings: Mapping[str, Any]) -> None:
        self._jax = require("jax", "jax")
        functools.update_wrapper(self, function, updated=())
        self.function, self.settings = function, settings
        self._in_xla = _jax_jit(self._jax, function, settings)
        self._static = _parameters("static", function, settings)
        self._donated = _parameters("donate", function, settings)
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
        static = {key: x for key, x in given.items() if _is_among(self._static, key, len(args))}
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

        options = {k: v for k, v in self.settings.items() if k not in _OF_JAX_JIT}
        owners = [key for key in keys for _ in jax.tree.leaves(given[key])]
        donated = [n for n, key in enumerate(owners) if _is_among(self._donated, key, len(args))]
        executable = Executable(flat_function, arrays, donated=donated, **options)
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
    """The function under `jax.jit`, which checks it against the static and donated parameters."""
    try:
        return jax.jit(function, **{name: settings[name] or None for name in _OF_JAX_JIT})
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


def _parameters(
    kind: str, function: Callable[..., Any], settings: Mapping[str, Any]
) -> set[Hashable]:
    """Positions and names, so that a static or donated parameter may be passed either way."""
    chosen = {*settings[f"{kind}_argnums"], *settings[f"{kind}_argnames"]}
    if not chosen:
        return chosen
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and chosen & {index, parameter.name}:
            chosen |= {index, parameter.name}
    return chosen


def _is_among(parameters: set[Hashable], key: Hashable, positional: int) -> bool:
    return key in parameters or (isinstance(key, int) and key - positional in parameters)
