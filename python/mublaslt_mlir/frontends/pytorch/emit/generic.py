"""Elementwise ops written directly in linalg, where torch-mlir has none that is right."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from mublaslt_mlir.frontends.pytorch.emit.specs import Spec

Emit = Callable[[str], str]


@dataclasses.dataclass(frozen=True)
class Named(Spec):
    """A tensor of the `torch` dialect."""

    name: str


def to_builtin(emit: Emit, value: Named) -> str:
    types = f"{value.torch_type} -> {value.builtin_type}"
    return emit(f"torch_c.to_builtin_tensor {value.name} : {types}")


def from_builtin(emit: Emit, name: str, spec: Spec) -> str:
    return emit(f"torch_c.from_builtin_tensor {name} : {spec.builtin_type} -> {spec.torch_type}")


def elementwise(emit: Emit, op: str, operands: Sequence[Named], result: Spec) -> str:
    """Applies an op of `arith` or `math` to operands that broadcast to `result`."""
    names = [to_builtin(emit, operand) for operand in operands]
    rank = len(result.shape)
    sizes = [
        _dynamic_size(emit, names, operands, axis)
        for axis in range(-rank, 0)
        if not isinstance(result.shape[axis], int)
    ]
    empty = emit(f"tensor.empty({', '.join(sizes)}) : {result.builtin_type}")
    maps = ", ".join(_index_map(x, result) for x in (*operands, result))
    iterators = ", ".join(['"parallel"'] * rank)
    scalars = ", ".join(f"%x{n}" for n in range(len(operands)))
    parameters = ", ".join(f"%x{n}: {x.element}" for n, x in enumerate((*operands, result)))
    types = " to ".join(dict.fromkeys((operands[0].element, result.element)))
    generic = emit(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
        f" ins({', '.join(names)} : {', '.join(x.builtin_type for x in operands)})"
        f" outs({empty} : {result.builtin_type}) {{ ^bb0({parameters}):"
        f" %y = {op} {scalars} : {types} linalg.yield %y : {result.element} }}"
        f" -> {result.builtin_type}"
    )
    return from_builtin(emit, generic, result)


def _dynamic_size(emit: Emit, names: Sequence[str], specs: Sequence[Spec], axis: int) -> str:
    """`axis` counts from the end."""
    name, spec = next(
        (name, spec)
        for name, spec in zip(names, specs, strict=True)
        if len(spec.shape) >= -axis and spec.shape[axis] != 1
    )
    place = emit(f"arith.constant {len(spec.shape) + axis} : index")
    return emit(f"tensor.dim {name}, {place} : {spec.builtin_type}")


def _index_map(operand: Spec, result: Spec) -> str:
    loops = [f"d{axis}" for axis in range(len(result.shape))]
    used = [
        loops[axis] if operand.shape[axis] == result.shape[axis] else "0"
        for axis in range(-len(operand.shape), 0)
    ]
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(used)})>"
