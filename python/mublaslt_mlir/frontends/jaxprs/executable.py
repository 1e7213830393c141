"""A traced JAX function as a series of steps, each compiled by us or by XLA."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Container, Sequence
from typing import Any

import jax
from jax.extend import core

import mublaslt_mlir
from mublaslt_dialect.errors import ArgumentError, TargetError

from ..checks import check_options, warn_of_fallback
from ..explanation import Explanation, UncompiledOp
from .equations import as_function, flatten, flops, location, variables
from .stablehlo import to_linalg
from .vetting import refusals

_TARGETS = {"cpu": "host", "gpu": "cuda", "cuda": "cuda", "musa": "musa"}


@dataclasses.dataclass(frozen=True)
class _Step:
    inputs: list[Any]
    outputs: list[Any]
    run: Callable[..., Sequence[Any]]
    explanation: Explanation


class Executable:
    """One version of a function, for arrays of given types on one device."""

    def __init__(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Any],
        *,
        target: str | None,
        tune: bool,
        **options: Any,
    ) -> None:
        self._options = {"target": target or _target_of(arrays), "tune": tune, **options}
        check_options(self._options["target"], **options)
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arrays)
        self._jaxpr, self._tree = closed.jaxpr, jax.tree.structure(shapes)
        equations, self._results, constants = flatten(closed)
        self.reusable = not any(isinstance(x, jax.core.Tracer) for x in constants.values())
        """False if it closes over a value that an outer transformation is tracing."""
        self._constants = {name: jax.numpy.asarray(value) for name, value in constants.items()}

        reasons = refusals(self._jaxpr, equations)
        self._refused = {id(each): why for each, why in zip(equations, reasons, strict=True) if why}
        runs = _runs(equations, self._refused) if self.reusable else [(False, equations)]
        needed, steps = set(variables(self._results)), []
        for compiles, run in reversed(runs):
            steps.append(self._step(run, needed, compiles))
            needed.update(steps[-1].inputs)
        self._steps = steps[::-1]
        self.explanation = Explanation.join([step.explanation for step in self._steps])

    def __call__(self, arrays: Sequence[Any]) -> Any:
        values = self._constants | dict(zip(self._jaxpr.invars, arrays, strict=True))
        for step in self._steps:
            results = step.run(*(values[name] for name in step.inputs))
            values.update(zip(step.outputs, results, strict=True))
        leaves = [_result(atom, values) for atom in self._results]
        return jax.tree.unflatten(self._tree, leaves)

    def _step(self, equations: list[Any], needed: set[Any], compiles: bool) -> _Step:
        defined = dict.fromkeys(name for each in equations for name in each.outvars)
        read = dict.fromkeys(name for each in equations for name in variables(each.invars))
        inputs = [name for name in read if name not in defined]
        outputs = [name for name in defined if name in needed]
        function = as_function(self._jaxpr, equations, inputs, outputs)
        total, reason = sum(map(flops, equations)), None
        if compiles and inputs:
            try:
                return self._compiled_step(function, inputs, outputs, total)
            except TargetError:
                raise
            except Exception as error:
                reason = warn_of_fallback(error, f"{len(equations)} ops to XLA")
        uncompiled = [
            UncompiledOp(each.primitive.name, location(each), why, flops(each))
            for each in equations
            if (why := reason or self._refused.get(id(each)))
        ]
        explanation = Explanation(uncompiled=uncompiled, total_flops=total)
        return _Step(inputs, outputs, jax.jit(function), explanation)

    def _compiled_step(
        self, function: Callable[..., Any], inputs: list[Any], outputs: list[Any], total: int
    ) -> _Step:
        source = to_linalg(function, [name.aval for name in inputs])
        compiled = mublaslt_mlir.compile(source, entry="main", **self._options)
        in_xla = jax.jit(function)

        def run(*arrays: Any) -> Sequence[Any]:
            # Under an outer `jax.jit`, an XLA step before this one gives tracers.
            if any(isinstance(array, jax.core.Tracer) for array in arrays):
                return tuple(in_xla(*arrays))
            results = compiled(*arrays)
            return results if len(outputs) > 1 else [results]

        missed = sum(record.flops or 0 for record in compiled.report if not record.lowered)
        explanation = Explanation(
            compiled.report, regions=1, lowered_flops=total - missed, total_flops=total
        )
        return _Step(inputs, outputs, run, explanation)


def _result(atom: Any, values: dict[Any, Any]) -> Any:
    is_literal = isinstance(atom, core.Literal)
    array = jax.numpy.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]
    # What comes from Python's numbers must not promote the narrower arrays that it meets later.
    is_weak = getattr(atom.aval, "weak_type", False)
    return _weakened(array) if is_weak and not array.weak_type else array


@jax.jit
def _weakened(array: Any) -> Any:
    convert = jax.lax.convert_element_type_p
    return convert.bind(array, new_dtype=array.dtype, weak_type=True, sharding=None)


def _runs(equations: list[Any], refused: Container[int]) -> list[tuple[bool, list[Any]]]:
    """Cuts the program, in order, into runs to compile and runs for XLA.

    A run without a matmul goes to XLA with its neighbours, where it costs no extra call.
    """
    marked = []
    for accepted, group in itertools.groupby(equations, lambda each: id(each) not in refused):
        run = list(group)
        compiles = accepted and any(each.primitive.name == "dot_general" for each in run)
        marked += [(compiles, each) for each in run]
    groups = itertools.groupby(marked, lambda pair: pair[0])
    return [(compiles, [each for _, each in group]) for compiles, group in groups]


def _target_of(arrays: Sequence[Any]) -> str:
    if any(len(array.devices()) > 1 for array in arrays):
        raise ArgumentError("an array is spread over several devices; jit takes one device's")
    platforms = {device.platform for array in arrays for device in array.devices()}
    platform = next(iter(platforms - {"cpu"} or platforms), jax.default_backend())
    if platform not in _TARGETS:
        raise TargetError(f"there is no target for JAX's {platform} devices")
    return _TARGETS[platform]
