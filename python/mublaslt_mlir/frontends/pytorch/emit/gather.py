"""Reads whose indices are known to be in range, or are checked apart. A call waits for a check."""

from __future__ import annotations

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.generic import from_builtin, to_builtin
from mublaslt_mlir.frontends.pytorch.emit.layout import as_index
from mublaslt_mlir.frontends.pytorch.emit.specs import Shape, Size, Spec
from mublaslt_passes.ir.discardable import EARLY, SKIPS_OUTSIDE


def unchecked_rows(table: Value, indices: Value) -> Value:
    """`table[indices]` for a matrix."""
    rank = len(indices.shape)
    return _read(table, indices, (*indices.shape, table.shape[1]), ["%place", f"%i{rank}"])


def unchecked_gather(x: Value, axis: int, indices: Value) -> Value:
    where = ["%place" if each == axis else f"%i{each}" for each in range(len(x.shape))]
    return _read(x, indices, indices.shape, where)


def check_early(indices: Value, size: Size) -> None:
    """Fails the call unless each is below `size`, without waiting for what they will index."""
    builder = indices.builder
    limit = as_index(builder, size)
    limit = builder.emit(f"arith.constant {size} : index") if isinstance(size, int) else limit
    body = (
        f"%y = arith.cmpi ult, %place, {limit} : index"
        f' cf.assert %y, "an index is out of range" {builder.location()}'
    )
    _for_each(indices, Spec(indices.shape, torch.bool), body, f" attrs = {{{EARLY}}}")


def _read(x: Value, indices: Value, shape: Shape, where: list[str]) -> Value:
    builder, spec = x.builder, Spec(shape, x.dtype)
    counters = " ".join(f"%i{axis} = linalg.index {axis} : index" for axis in range(len(shape)))
    body = (
        f"{counters} %y = tensor.extract {to_builtin(builder.emit, x)}[{', '.join(where)}]"
        f" {{{SKIPS_OUTSIDE}}} : {x.builtin_type}"
    )
    name = from_builtin(builder.emit, _for_each(indices, spec, body), spec)
    return Value(shape, x.dtype, name, builder)


def _for_each(indices: Value, result: Spec, body: str, attributes: str = "") -> str:
    """`body` computes `%y` from `%place`, one of `indices`. Their axes lead those of `result`."""
    builder, indices = indices.builder, indices.to(torch.int64)
    dynamic = ", ".join(as_index(builder, n) for n in result.shape if not isinstance(n, int))
    empty = builder.emit(f"tensor.empty({dynamic}) : {result.builtin_type}")
    loops = [f"d{axis}" for axis in range(len(result.shape))]
    maps = ", ".join(
        f"affine_map<({', '.join(loops)}) -> ({', '.join(loops[: len(each.shape)])})>"
        for each in (indices, result)
    )
    iterators = ", ".join(['"parallel"'] * len(loops))
    return builder.emit(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
        f" ins({to_builtin(builder.emit, indices)} : {indices.builtin_type})"
        f" outs({empty} : {result.builtin_type}){attributes}"
        f" {{ ^bb0(%index: i64, %old: {result.element}):"
        f" %place = arith.index_cast %index : i64 to index {body}"
        f" linalg.yield %y : {result.element} }} -> {result.builtin_type}"
    )
