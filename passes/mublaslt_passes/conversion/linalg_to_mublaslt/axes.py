"""Axes, and how an array's dimensions are made of them.

A reshape changes no element's place in row-major order, so it is only another grouping of the same
axes, once they are split finely enough. A transpose reorders the groups, and a broadcast adds some.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mlir import ir

from mublaslt_passes.ir.builder import shape_of, static_product

Shape: TypeAlias = "Sequence[int | None]"


@dataclass(eq=False, slots=True)
class Axis:
    """A range of indices that is not known to be a single one. `size` is None if it is dynamic."""

    size: int | None
    origin: tuple[ir.Value, int] | None = None
    """A dimension of this size. Without one, the size follows from the parent's."""
    parent: Axis | None = None
    parts: Run = ()
    """What the axis was later split into, major first."""
    alias: Alias | None = None


Run: TypeAlias = "tuple[Axis, ...]"
"""Axes that make up one dimension, major first. A dimension of size 1 has none."""

Layout: TypeAlias = "tuple[Run, ...]"


class Alias(NamedTuple):
    """Two unrelated factorisations of one range, as after reshaping 6x4 to 4x6."""

    fresh: Run
    original: Run


class Segment(NamedTuple):
    """`count` adjacent dimensions that together hold `run`. Only an alias makes it more than 1."""

    run: Run
    count: int  # type: ignore[assignment]


def leaves(run: Iterable[Axis]) -> Run:
    """`run` in the finest axes known so far."""
    found: list[Axis] = []
    for axis in run:
        found += leaves(axis.parts) if axis.parts else (axis,)
    return tuple(found)


def static_size(run: Iterable[Axis]) -> int | None:
    return static_product(axis.size for axis in leaves(run))


def resolved(layout: Layout) -> Layout:
    return tuple(leaves(run) for run in layout)


def segments(layout: Layout) -> list[Segment] | None:
    """`layout` with no alias in it, or None if it takes an alias apart."""
    found = []
    run: list[Axis] = []
    awaited: list[Axis] = []
    count = 0
    for dimension in resolved(layout):
        for axis in dimension:
            if axis.alias and not awaited:
                awaited = list(axis.alias.fresh)
                run += leaves(axis.alias.original)
            if not awaited:
                run.append(axis)
            elif awaited.pop(0) is not axis:
                return None
        count += 1
        if not awaited:
            found.append(Segment(tuple(run), count))
            run, count = [], 0
    return None if awaited else found


def flatten(layout: Layout) -> Run | None:
    """The axes in storage order, or None if `layout` takes an alias apart."""
    found = segments(layout)
    return None if found is None else tuple(axis for segment in found for axis in segment.run)


def with_aliases_together(layout: Layout) -> Layout:
    """A dimension for each axis of `layout`, in an order that takes no alias apart."""
    found = (axis.alias.fresh if axis.alias else (axis,) for run in layout for axis in leaves(run))
    return tuple((axis,) for run in dict.fromkeys(found) for axis in run)


def join(layout: Layout, groups: Sequence[Sequence[int]]) -> Layout:
    """`layout` with each group of dimensions made one."""
    return tuple(tuple(axis for index in group for axis in layout[index]) for group in groups)


def split(layout: Layout, groups: Sequence[Sequence[int]], like: ir.Value) -> Layout | None:
    """The inverse of `join`, into the shape of `like`; None if the axes do not divide so."""
    shape = shape_of(like)
    result: list[Run] = [] if groups else [()] * len(shape)
    for run, group in zip(layout, groups, strict=True):
        runs = _divide(run, list(group), shape, like, may_alias=False)
        if runs is None:
            return None
        result += runs
    return tuple(result)


def reshape(layout: Layout, like: ir.Value) -> Layout | None:
    """The same elements in the shape of `like`, by way of an alias if need be."""
    run, shape = flatten(layout), shape_of(like)
    if run is None:
        return None
    return _divide(run, list(range(len(shape))), shape, like, may_alias=True)


def _divide(
    run: Run, dimensions: list[int], shape: Shape, like: ir.Value, may_alias: bool
) -> Layout | None:
    pool = list(leaves(run))
    if len(dimensions) == 1:
        return (tuple(pool),)
    if any(axis.alias for axis in pool):
        return None
    runs: dict[int, Run] = dict.fromkeys(dimensions, ())
    wanted = [index for index in dimensions if shape[index] != 1]
    for end in (-1, 0):
        while len(wanted) > 1 and (taken := _take(pool, shape[wanted[end]], end)):
            runs[wanted.pop(end)] = taken
    if len(wanted) == 1:
        runs[wanted[0]] = tuple(pool)
        return tuple(runs.values())
    if not wanted or not pool:
        return None if pool else tuple(runs.values())
    fresh = tuple(Axis(shape[index], (like, index)) for index in wanted)
    if len(pool) == 1 and pool[0].size is None:
        _refine(pool[0], fresh)
    elif may_alias:
        for axis in fresh:
            axis.alias = Alias(fresh, tuple(pool))
    else:
        return None
    runs.update((index, (axis,)) for index, axis in zip(wanted, fresh, strict=True))
    return tuple(runs.values())


def _take(pool: list[Axis], size: int | None, end: int) -> Run | None:
    """Removes axes of `size` elements in all from one end of `pool`."""
    for count, axis in enumerate(pool[::-1] if end else pool[:], start=1):
        if not size or not axis.size:
            return None
        if axis.size > size and axis.size % size == 0:
            parts = (Axis(axis.size // size), Axis(size))
            _refine(axis, parts if end else parts[::-1])
            pool[:] = leaves(pool)
        elif size % axis.size:
            return None
        if axis.size >= size:
            span = slice(-count, None) if end else slice(count)
            taken = tuple(pool[span])
            del pool[span]
            return taken
        size //= axis.size
    return None


def _refine(axis: Axis, parts: Run) -> None:
    axis.parts = parts
    is_derived = sum(part.size is None for part in parts) == 1
    for part in parts:
        part.parent = axis
        if is_derived:
            # The reshape that revealed this split may come later in the program than the call.
            part.origin = None
