"""Flattens a jaxpr, and describes its equations."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend import core

_CALLS = {"jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call"}
_CALLS |= {"eval_jaxpr"}  # The name of closed_call from JAX 0.11.
# XLA alone would recompute; within one compiled function the mark makes no difference.
_CALLS |= {"checkpoint", "remat", "remat2"}


def flatten(
    closed: Any, rewrite: Callable[[Any], Any] = lambda equation: equation
) -> tuple[list[Any], list[Any], dict[Any, Any]]:
    """The equations with every call inlined, the results, and the constants' values.

    `rewrite` sees each equation first, and may make a call of it.
    """
    equations: list[Any] = []
    constants: dict[Any, Any] = {}
    # Several callees may close over one Ref, which XLA must be given once.
    constant_names: dict[tuple[int, Any], Any] = {}

    def inline(callee: Any, operands: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(callee, "jaxpr", callee)
        names = dict(zip(jaxpr.invars, operands, strict=True))
        for variable, value in zip(jaxpr.constvars, getattr(callee, "consts", ()), strict=True):
            key = id(value), variable.aval
            names[variable] = constant_names.setdefault(key, core.Var(variable.aval))
            constants[names[variable]] = value

        def rename(atoms: Sequence[Any]) -> list[Any]:
            return [atom if isinstance(atom, core.Literal) else names[atom] for atom in atoms]

        for equation in map(rewrite, jaxpr.eqns):
            inputs = rename(equation.invars)
            if equation.primitive.name in _CALLS:
                outputs = inline(next(bodies(equation)), inputs)
            else:
                outputs = [core.Var(variable.aval) for variable in equation.outvars]
                equations.append(equation.replace(invars=inputs, outvars=outputs))
            names.update(zip(equation.outvars, outputs, strict=True))
        return rename(jaxpr.outvars)

    results = inline(closed, closed.jaxpr.invars)
    return _live(equations, results), results, constants


def _live(equations: list[Any], results: list[Any]) -> list[Any]:
    needed, kept = set(variables(results)), []
    for equation in reversed(equations):
        if equation.effects or needed.intersection(equation.outvars):
            needed.update(variables(equation.invars))
            kept.append(equation)
    return kept[::-1]


def variables(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def is_ref(value: Any) -> bool:
    """Whether `value` is a Ref, or a variable that stands for one."""
    return hasattr(getattr(value, "aval", None), "inner_aval")


def bodies(equation: Any) -> Iterator[Any]:
    for parameter in equation.params.values():
        for each in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if isinstance(each, core.Jaxpr | core.ClosedJaxpr):
                yield each


def as_function(
    like: Any, equations: list[Any], inputs: list[Any], outputs: list[Any]
) -> Callable[..., Any]:
    """Some equations of the jaxpr `like`, as a function that JAX can trace."""
    effects = frozenset(effect for each in equations for effect in each.effects)
    jaxpr = like.replace(
        constvars=[], invars=inputs, outvars=outputs, eqns=equations, effects=effects
    )
    function: Callable[..., Any] = core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, []))
    return function


def location(equation: Any) -> str:
    """The innermost frame that is not JAX's own."""
    traceback, own = equation.source_info.traceback, os.path.dirname(jax.__file__) + os.sep
    for frame in traceback.frames if traceback else ():
        if not frame.file_name.startswith(own):
            return f"{frame.file_name}:{frame.line_num}"
    return str(equation.primitive.name)
