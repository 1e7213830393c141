"""Compiles a `scan`: as an `scf.for`, or unrolled if XLA has to run a part of its body.

jaxlib lowers no loop. So the body is traced once between two custom calls, and what lies between
those is then moved into an `scf.for`.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jaxlib.mlir import ir

from .equations import as_function, flatten
from .precision import made_explicit
from .products import flops

_BEGIN, _END = "mublaslt_loop_begin", "mublaslt_loop_end"
# Unrolling costs compile time for each step, and each step then takes several calls.
MOST_UNROLLED_STEPS = 64
LEAST_UNROLLED_FLOPS = 1 << 24
# XLA's loop updates a large state, such as a cache, in place. Unrolled steps would each copy it.
LEAST_FLOPS_FOR_AN_ELEMENT = 64


@dataclasses.dataclass(frozen=True)
class Scan:
    """Its operands are constants, then the state, then arrays of which each step gets a slice."""

    equation: Any
    jaxpr: Any
    equations: list[Any]
    """Those of the body, with every call inlined."""
    results: list[Any]
    constants: dict[Any, Any]

    @staticmethod
    def of(equation: Any) -> Scan | None:
        """None for another op, and for a scan that has no product or has an effect."""
        if equation.primitive.name != "scan" or equation.effects or not flops(equation):
            return None
        body = equation.params["jaxpr"]
        return Scan(equation, body.jaxpr, *flatten(body))

    @property
    def length(self) -> int:
        return int(self.equation.params["length"])

    @property
    def is_worth_unrolling(self) -> bool:
        work = flops(self.equation) // self.length
        state = sum(atom.aval.size for atom in self._split(self.equation.invars)[1])
        least = max(LEAST_UNROLLED_FLOPS, LEAST_FLOPS_FOR_AN_ELEMENT * state)
        return self.length <= MOST_UNROLLED_STEPS and work >= least

    def unrolled(self) -> Any:
        """An equation that calls the body once for each step."""

        def function(*operands: Any) -> list[Any]:
            fixed, state, stacks = self._split(operands)
            order, outputs = -1 if self.equation.params["reverse"] else 1, []
            for step in range(self.length)[::order]:
                slices = [jax.lax.index_in_dim(each, step, keepdims=False) for each in stacks]
                results = body(*fixed, *state, *slices)
                state = results[: len(state)]
                outputs.append(results[len(state) :])
            return [*state, *map(jnp.stack, zip(*outputs[::order], strict=True))]

        body = self._body(self.equations)
        return self._call_of(function)

    def marked(self) -> Any:
        """An equation that calls the body once, between the marks that `close_loops` looks for."""

        def function(*operands: Any) -> list[Any]:
            fixed, state, stacks = self._split(operands)
            inner = self.jaxpr.invars[len(fixed) :]
            *varying, token = _mark(_BEGIN, [*_types(inner), token_type], [*state, *stacks])
            results = body(*fixed, *varying)
            direction = -1 if self.equation.params["reverse"] else 1
            loop = f"{self.length} {direction} {len(state)}"
            return _mark(_END, _types(self.equation.outvars), [*results, token], loop=loop)

        describe: Any = jax.ShapeDtypeStruct
        token_type = describe((), jnp.int32)
        body = self._body(with_marked_loops(list(map(made_explicit, self.equations))))
        return self._call_of(function)

    def _split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
            return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

        end = unstacked(self.equation.invars, self.jaxpr.invars)
        start = end - unstacked(self.equation.outvars, self.jaxpr.outvars)
        return operands[:start], operands[start:end], operands[end:]

    def _body(self, equations: list[Any]) -> Callable[..., Any]:
        inputs = [*self.constants, *self.jaxpr.invars]
        function = as_function(self.jaxpr, equations, inputs, self.results)
        return lambda *arrays: function(*self.constants.values(), *arrays)

    def _call_of(self, function: Callable[..., Any]) -> Any:
        traced = jax.make_jaxpr(function)(*(atom.aval for atom in self.equation.invars))
        call = core.primitives.closed_call_p
        return self.equation.replace(primitive=call, params={"call_jaxpr": traced})


def with_marked_loops(equations: list[Any]) -> list[Any]:
    return [scan.marked() if (scan := Scan.of(each)) else each for each in equations]


def work_of(equations: list[Any]) -> Counter[int]:
    """How many times an op of each number of FLOPs runs."""
    work = Counter[int]()
    for each in equations:
        scan = Scan.of(each)
        inner, repeats = (work_of(scan.equations), scan.length) if scan else ({flops(each): 1}, 1)
        work.update({size: count * repeats for size, count in inner.items()})
    return work


def _types(variables: Sequence[Any]) -> list[Any]:
    describe: Any = jax.ShapeDtypeStruct
    return [describe(each.aval.shape, each.aval.dtype) for each in variables]


def _mark(name: str, results: list[Any], operands: list[Any], **attributes: Any) -> list[Any]:
    return list(jax.ffi.ffi_call(name, results)(*operands, **attributes))


def close_loops(module: Any) -> None:
    """Makes an `scf.for` of each marked range, in a module that jaxlib has lowered."""
    ends = []

    def note(op: Any) -> Any:
        if op.name == "stablehlo.custom_call" and op.attributes["call_target_name"].value == _END:
            ends.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    for end in ends:
        with end.location:
            _close(list(end.operands)[-1].owner.operation, end)


def _close(begin: Any, end: Any) -> None:
    length, direction, count = map(int, end.attributes["mhlo.backend_config"]["loop"].value.split())
    ops = [each.operation for each in begin.parent.regions[0].blocks[0].operations]
    inside = ops[ops.index(begin) + 1 : ops.index(end)]
    operands, types = list(begin.operands), [result.type for result in end.results]
    with ir.InsertionPoint(begin):
        starts = [*operands[:count], *(_create("tensor.empty", each) for each in types[count:])]
        bounds = [_index(each) for each in (0, length, 1)]
        loop = ir.Operation.create("scf.for", types, [*bounds, *starts], regions=1)
    block = loop.regions[0].blocks.append(ir.IndexType.get(), *types)
    step, *carried = block.arguments
    with ir.InsertionPoint(block):
        if direction < 0:
            step = _create("arith.subi", step.type, _index(length - 1), step)
        for number, (old, operand) in enumerate(zip(begin.results, operands, strict=False)):
            is_state = number < count
            old.replace_all_uses_with(
                carried[number] if is_state else _slice("extract", old.type, [operand], step)
            )
        for op in inside:
            block.append(op)
        results = list(end.operands)[:-1]
        stacks = [
            _slice("insert", stack.type, [result, stack], step)
            for result, stack in zip(results[count:], carried[count:], strict=True)
        ]
        ir.Operation.create("scf.yield", [], [*results[:count], *stacks])
    for old, new in zip(end.results, loop.results, strict=True):
        old.replace_all_uses_with(new)
    end.erase()
    begin.erase()


def _create(name: str, of_type: Any, *operands: Any, **attributes: Any) -> Any:
    return ir.Operation.create(name, [of_type], list(operands), attributes).result


def _index(value: int) -> Any:
    index = ir.IndexType.get()
    return _create("arith.constant", index, value=ir.IntegerAttr.get(index, value))


def _slice(verb: str, of_type: Any, tensors: list[Any], step: Any) -> Any:
    """Extracts or inserts entry `step` of the last of `tensors`."""
    rest, array = tensors[-1].type.shape[1:], ir.DenseI64ArrayAttr.get
    return _create(
        f"tensor.{verb}_slice",
        of_type,
        *tensors,
        step,
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1] * len(tensors) + [1, 0, 0]),
        static_offsets=array([ir.ShapedType.get_dynamic_stride_or_offset(), *[0] * len(rest)]),
        static_sizes=array([1, *rest]),
        static_strides=array([1] * (1 + len(rest))),
    )
