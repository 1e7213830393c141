"""Writes `x.at[...].set` and `dynamic_update_slice` as `tensor.scatter`.

jaxlib lowers no scatter, and its slices would have the host read their offsets from the device.
So each becomes a custom call, which passes through jaxlib's lowering and is then replaced.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jaxlib.mlir import ir

from mublaslt_passes.ir.discardable import SKIPS_OUTSIDE

from .equations import as_function, variables

_CALL = "mublaslt_scatter"


def is_update(equation: Any) -> bool:
    """Whether its result is its first operand, with some elements replaced."""
    is_write = equation.primitive.name in ("scatter", "dynamic_update_slice")
    return is_write and equation.invars[0].aval.ndim > 0


def with_scatter_calls(
    like: Any, equations: list[Any], inputs: list[Any], outputs: list[Any]
) -> Callable[..., Any]:
    """As `as_function`, with a custom call for each update."""
    if not any(map(is_update, equations)):
        return as_function(like, equations, inputs, outputs)

    def function(*arrays: Any) -> list[Any]:
        values = dict(zip(inputs, arrays, strict=True))
        for each in equations:
            read = list(dict.fromkeys(variables(each.invars)))
            if is_update(each):
                results = [_update(each, [_value(atom, values) for atom in each.invars])]
            else:
                results = as_function(like, [each], read, each.outvars)(*map(values.get, read))
            values.update(zip(each.outvars, results, strict=True))
        return [values[name] for name in outputs]

    return function


def replace_scatter_call(op: Any) -> Any:
    """For a walk over a module that jaxlib has lowered."""
    if op.name != "stablehlo.custom_call" or op.attributes["call_target_name"].value != _CALL:
        return ir.WalkResult.ADVANCE
    axes = op.attributes["mhlo.backend_config"]["axes"]
    attributes = {
        "scatter_dims": ir.DenseI64ArrayAttr.get(list(map(int, axes.value.split()))),
        "unique": ir.UnitAttr.get(),
        SKIPS_OUTSIDE: ir.UnitAttr.get(),
    }
    with op.location, ir.InsertionPoint(op):
        scatter = ir.Operation.create(
            "tensor.scatter", [op.result.type], list(op.operands), attributes
        )
    op.result.replace_all_uses_with(scatter.result)
    op.erase()
    return ir.WalkResult.ADVANCE


def _value(atom: Any, values: Mapping[Any, Any]) -> Any:
    is_literal = isinstance(atom, core.Literal)
    return jnp.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]


def _update(equation: Any, operands: Sequence[Any]) -> Any:
    if equation.primitive.name == "dynamic_update_slice":
        whole, source, *offsets = operands
        windows = {axis: axis for axis in range(whole.ndim)}
        return _write(whole, source, dict(enumerate(offsets)), windows, clips=True)
    whole, indices, source = operands
    numbers = equation.params["dimension_numbers"]
    window_axes = numbers.update_window_dims
    starts = {
        axis: indices[..., number]
        for number, axis in enumerate(numbers.scatter_dims_to_operand_dims)
    }
    batches = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    starts |= {a: jax.lax.broadcasted_iota("int32", indices.shape[:-1], b) for a, b in batches}
    starts = {axis: jnp.expand_dims(start, window_axes) for axis, start in starts.items()}
    single = {*numbers.inserted_window_dims, *numbers.operand_batching_dims}
    spanned = [axis for axis in range(whole.ndim) if axis not in single]
    clips = equation.params["mode"] == jax.lax.GatherScatterMode.CLIP
    return _write(whole, source, starts, dict(zip(spanned, window_axes, strict=True)), clips)


def _write(
    whole: Any, source: Any, starts: Mapping[int, Any], windows: Mapping[int, int], clips: bool
) -> Any:
    """Along each axis, a window begins at its start and follows an axis of the source, if any.

    One that does not fit is moved inside if `clips`, and is otherwise not written at all.
    """
    lengths = [source.shape[windows[axis]] if axis in windows else 1 for axis in range(whole.ndim)]
    axes = [a for a, size in enumerate(whole.shape) if a not in windows or lengths[a] < size] or [0]
    trailing = [windows[axis] for axis in range(whole.ndim) if axis not in axes]
    leading = [axis for axis in range(source.ndim) if axis not in trailing]
    shape = [1 if axis in trailing else size for axis, size in enumerate(source.shape)]
    fits, columns = jnp.asarray(True), []
    for axis, size in enumerate(whole.shape):
        start = jnp.asarray(starts.get(axis, 0))
        start = start.astype(jnp.promote_types(start.dtype, "int32"))
        index = jnp.clip(start, 0, size - lengths[axis])
        fits = fits if clips else fits & (index == start)
        if axis in axes and axis in windows:
            index = index + jax.lax.broadcasted_iota(index.dtype, shape, windows[axis])
        columns += [jnp.broadcast_to(index, shape)] if axis in axes else []
    table = jnp.stack([jnp.where(fits, columns[0], -1), *columns[1:]], -1)
    table = table.reshape(*(shape[axis] for axis in leading), len(axes))
    describe: Any = jax.ShapeDtypeStruct
    call: Any = jax.ffi.ffi_call(_CALL, describe(whole.shape, whole.dtype))
    return call(source.transpose(leading + trailing), whole, table, axes=" ".join(map(str, axes)))
