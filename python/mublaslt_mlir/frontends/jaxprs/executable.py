"""A traced JAX function as a series of steps, each compiled by us or by XLA."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import jax
from jax.extend import core

import mublaslt_mlir
from mublaslt_dialect.errors import ArgumentError, TargetError
from mublaslt_mlir.execution.in_place import UpdatingFunction
from mublaslt_passes.report import Report

from ..checks import check_options, warn_of_fallback
from ..explanation import Explanation, UncompiledOp
from . import donation, placement
from .equations import as_function, flatten, is_ref, location, variables
from .legality import refusals, unrolled_if_refused
from .loops import with_marked_loops, work_of
from .precision import made_explicit
from .products import flops, flops_are_known
from .stablehlo import to_linalg
from .updates import with_scatter_calls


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
        donated: Sequence[int] = (),
        target: str | None,
        tune: bool,
        **options: Any,
    ) -> None:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arrays)
        self._closed, self._jaxpr, self._tree = closed, closed.jaxpr, jax.tree.structure(shapes)
        equations, self._results, constants = flatten(closed, unrolled_if_refused)
        self.reusable = not any(isinstance(x, jax.core.Tracer) for x in constants.values())
        """False if it closes over a value that an outer transformation is tracing."""
        self._refs = [x for x in constants.values() if is_ref(x) and self.reusable]
        self._takes_refs = any(map(is_ref, arrays))

        self._device = placement.device_of([*arrays, *self._refs])
        # Results and arrays that are not committed are then made in the wrong place.
        self._moves = self._device != placement.first_of_its_kind(self._device) or any(
            x.sharding.device_set != {self._device} for x in arrays
        )
        self._is_default_device = self._device == placement.default_device()
        target = target or placement.target_of(self._device)
        check_options(target, **options)
        self._options = {"target": target, "tune": tune, **options}

        if not self.reusable:
            why = "the function closes over a value that JAX is tracing"
            self.explanation = _left_to_xla([(each, why) for each in equations])
            return
        with self._on_device():
            given = {self._jaxpr.invars[n]: arrays[n] for n in donated if not is_ref(arrays[n])}
            self._constants = {
                name: self._constant(name, x, given.values()) for name, x in constants.items()
            }
            self._donors = donation.donors_of(equations, given)
            self._steps = self._plan(equations)
        self.explanation = Explanation.join([step.explanation for step in self._steps])

    def __call__(self, arrays: Sequence[Any]) -> Any:
        if not self.reusable:
            # The jaxpr as it was traced still has its custom derivatives and checkpoints.
            return jax.tree.unflatten(self._tree, core.jaxpr_as_fun(self._closed)(*arrays))
        if self._takes_refs:
            _require_distinct([*filter(is_ref, arrays), *self._refs])
        values = self._constants | dict(zip(self._jaxpr.invars, self._placed(arrays), strict=True))
        with self._on_device():
            for step in self._steps:
                results = step.run(*(values[name] for name in step.inputs))
                values.update(zip(step.outputs, self._placed(results), strict=True))
            leaves = [_result(atom, values) for atom in self._results]
        return jax.tree.unflatten(self._tree, leaves)

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        if self._is_default_device:
            return contextlib.nullcontext()
        context: contextlib.AbstractContextManager[Any] = jax.default_device(self._device)
        return context

    def _placed(self, arrays: Sequence[Any]) -> Sequence[Any]:
        return [placement.moved(x, self._device) for x in arrays] if self._moves else arrays

    def _constant(self, name: Any, value: Any, donated: Iterable[Any]) -> Any:
        # It outlives any outer trace, a donation, and any later write to a NumPy array.
        with jax.ensure_compile_time_eval():
            if not isinstance(value, jax.Array) and not is_ref(value):
                value = jax.numpy.array(value, name.aval.dtype)
            return donation.kept_apart(placement.moved(value, self._device), donated)

    def _plan(self, equations: list[Any]) -> list[_Step]:
        reasons = refusals(self._jaxpr, equations, self._donors)
        self._refused = {id(each): why for each, why in zip(equations, reasons, strict=True) if why}
        needed, steps = set(variables(self._results)), []
        for compiles, run in reversed(
            _runs(_refused_first(equations, self._refused), self._refused)
        ):
            steps.append(self._step(run, needed, compiles))
            needed.update(steps[-1].inputs)
        return steps[::-1]

    def _step(self, equations: list[Any], needed: set[Any], compiles: bool) -> _Step:
        defined = dict.fromkeys(name for each in equations for name in each.outvars)
        read = dict.fromkeys(name for each in equations for name in variables(each.invars))
        inputs = [name for name in read if name not in defined]
        outputs = [name for name in defined if name in needed]
        spare = {n: x for n, x in enumerate(inputs) if x in self._donors and x not in needed}
        pairs = donation.pair_up(spare, outputs, self._donors)
        reason = "it depends on no array" if compiles else None
        if compiles and inputs:
            try:
                return self._compiled_step(equations, inputs, outputs, pairs)
            except TargetError:
                raise
            except Exception as error:
                reason = warn_of_fallback(error, f"{len(equations)} ops to XLA")
        left = [(each, why) for each in equations if (why := reason or self._refused.get(id(each)))]
        function = as_function(self._jaxpr, equations, inputs, outputs)
        run = jax.jit(function, donate_argnums=list(pairs))
        return _Step(inputs, outputs, run, _left_to_xla(left))

    def _compiled_step(
        self, equations: list[Any], inputs: list[Any], outputs: list[Any], pairs: dict[int, int]
    ) -> _Step:
        explicit = list(map(made_explicit, equations))
        lowerable = with_scatter_calls(self._jaxpr, with_marked_loops(explicit), inputs, outputs)
        source = to_linalg(lowerable, [name.aval for name in inputs], pairs)
        options = self._options
        if options["profile"] is None:
            options = options | {"profile": placement.profile_of(self._device, options["target"])}
        compiled = mublaslt_mlir.compile(source, entry="main", **options)
        compiled = compiled._afresh(UpdatingFunction) if pairs else compiled
        in_xla = jax.jit(as_function(self._jaxpr, equations, inputs, outputs))
        tied = sorted((result, index) for index, result in pairs.items())

        def run(*given: Any) -> Sequence[Any]:
            arrays = donation.take(given, list(pairs)) if pairs else given
            # Under an outer `jax.jit`, an XLA step before this one gives tracers.
            if any(isinstance(array, jax.core.Tracer) for array in arrays):
                return tuple(in_xla(*arrays))
            returned, count = compiled(*arrays), len(outputs) - len(pairs)
            results = list(returned) if count > 1 else [returned] * count
            for result, index in tied:
                results.insert(result, arrays[index])
            return results

        work = work_of(equations)
        lowered, total = _lowered_flops(work, compiled.report), sum(n * work[n] for n in work)
        explanation = Explanation(
            compiled.report, regions=1, lowered_flops=lowered, total_flops=total
        )
        return _Step(inputs, outputs, run, explanation)


def _lowered_flops(work: Counter[int], report: Report) -> int:
    """`work` counts products by their FLOPs. Equal products share a record, and some get none."""
    total = 0
    for size, count in work.items():
        lowered = [record.lowered for record in report if record.flops == size]
        total += size * (count if lowered and all(lowered) else min(count, sum(lowered)))
    return total


def _left_to_xla(reasons: list[tuple[Any, str]]) -> Explanation:
    ops = [
        UncompiledOp(x.primitive.name, location(x), why, flops(x), flops_are_known(x))
        for x, why in reasons
    ]
    return Explanation(uncompiled=ops, total_flops=sum(op.flops for op in ops))


def _require_distinct(refs: list[Any]) -> None:
    if len(set(map(id, refs))) < len(refs):
        raise ArgumentError("a Ref is passed twice, or both passed and closed over")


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


def _has_product(equation: Any, refused: Container[int]) -> bool:
    name = equation.primitive.name
    return bool(name == "dot_general" or (name == "scan" and id(equation) not in refused))


def _refused_first(equations: list[Any], refused: Container[int]) -> list[Any]:
    """Moves to the front what XLA can run before any product.

    The random numbers of a dropout would otherwise cut attention in two.
    """
    if any(each.effects or any(map(is_ref, each.outvars)) for each in equations):
        return equations
    late: set[Any] = set()
    for each in equations:
        if _has_product(each, refused) or late.intersection(variables(each.invars)):
            late.update(each.outvars)
    needed: set[Any] = set()
    early = set()
    for each in reversed(equations):
        is_ready = id(each) in refused and late.isdisjoint(variables(each.invars))
        if (is_ready and late.isdisjoint(each.outvars)) or needed.intersection(each.outvars):
            early.add(id(each))
            needed.update(variables(each.invars))
    return sorted(equations, key=lambda each: id(each) not in early)


def _runs(equations: list[Any], refused: Container[int]) -> list[tuple[bool, list[Any]]]:
    """Cuts the program, in order, into runs to compile and runs for XLA.

    A run without a matmul goes to XLA with its neighbours, where it costs no extra call.
    """
    marked = []
    for accepted, group in itertools.groupby(equations, lambda each: id(each) not in refused):
        run = list(group)
        compiles = accepted and any(_has_product(each, refused) for each in run)
        marked += [(compiles, each) for each in run]
    groups = itertools.groupby(marked, lambda pair: pair[0])
    return [(compiles, [each for _, each in group]) for compiles, group in groups]
