"""Adds rows into a matrix, in plain loops. No kernel can do that, so only the host runs these."""

from __future__ import annotations

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.generic import from_builtin, to_builtin
from mublaslt_mlir.frontends.pytorch.emit.layout import as_index
from mublaslt_mlir.frontends.pytorch.emit.specs import Size, Spec


def rows_added_at(rows: Value, places: Value, height: Size) -> Value:
    """A matrix of zeros, with `rows[i]` added to row `places[i]` if it has one, in order of i."""
    builder, (count, width) = rows.builder, rows.shape
    spec, element = Spec((height, width), rows.dtype), rows.element
    matrix = spec.builtin_type
    start, step, ends, across, down = (
        builder.emit(f"arith.constant {n} : index") if isinstance(n, int) else as_index(builder, n)
        for n in (0, 1, count, width, height)
    )
    dynamic = ", ".join(as_index(builder, n) for n in spec.shape if not isinstance(n, int))
    empty = builder.emit(f"tensor.empty({dynamic}) : {matrix}")
    zero = builder.emit(f"arith.constant 0.0 : {element}")
    zeros = builder.emit(
        f"linalg.fill ins({zero} : {element}) outs({empty} : {matrix}) -> {matrix}"
    )
    loops = f"""scf.for %i = {start} to {ends} step {step}
    iter_args(%outer = {zeros}) -> {matrix} {{
  %place = tensor.extract {to_builtin(builder.emit, places)}[%i] : {places.builtin_type}
  %row = arith.index_cast %place : i64 to index
  %exists = arith.cmpi ult, %row, {down} : index
  %width = arith.select %exists, {across}, {start} : index
  %added = scf.for %j = {start} to %width step {step} iter_args(%inner = %outer) -> {matrix} {{
    %old = tensor.extract %inner[%row, %j] : {matrix}
    %term = tensor.extract {to_builtin(builder.emit, rows)}[%i, %j] : {rows.builtin_type}
    %new = arith.addf %old, %term : {element}
    %stored = tensor.insert %new into %inner[%row, %j] : {matrix}
    scf.yield %stored : {matrix}
  }}
  scf.yield %added : {matrix}
}}"""
    return Value(
        spec.shape, spec.dtype, from_builtin(builder.emit, builder.emit(loops), spec), builder
    )
