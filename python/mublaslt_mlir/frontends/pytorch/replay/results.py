"""Gives each replay results of its own, with the strides and aliases of a direct run's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor, UntypedStorage


class CapturedResults:
    """It keeps the memory that the graph writes its results to, and none of the arguments."""

    def __init__(self, results: Sequence[Any], arguments: Sequence[Any]) -> None:
        self._numbers = [None if isinstance(each, Tensor) else each for each in results]
        self._arguments: list[tuple[int, int]] = []
        self._views: list[tuple[_View, int]] = []
        self._repeats: list[tuple[int, int]] = []
        given = {id(each): index for index, each in enumerate(arguments)}
        holders = _by_storage(arguments)
        first_places: dict[int, int] = {}
        fresh: dict[int, Tensor] = {}
        for place, result in enumerate(results):
            if not isinstance(result, Tensor):
                continue
            if id(result) in given:
                self._arguments.append((place, given[id(result)]))
            elif first_places.setdefault(id(result), place) != place:
                self._repeats.append((place, first_places[id(result)]))
            elif indices := holders.get(result.untyped_storage()):
                index = _holder(result, arguments, indices)
                self._views.append((_View(place, result, arguments[index]), index))
            else:
                fresh[place] = result
        sharing = _by_storage([fresh.get(place) for place in range(len(results))])
        self._storages = [_storage_of(results, places) for places in sharing.values()]

    @property
    def copied_bytes(self) -> int:
        return sum(memory.nbytes for memory, _ in self._storages)

    def take(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """The results of the replay that has just been queued with these arguments."""
        results = self._numbers.copy()
        for place, index in self._arguments:
            results[place] = arguments[index]
        for view, index in self._views:
            results[view.place] = view.of(arguments[index])
        for memory, (first, *others) in self._storages:
            copy = memory.clone()
            for view in others:
                results[view.place] = view.of(copy)
            # In place, since autograd forbids writing to a view that a graph returns.
            results[first.place] = copy.as_strided_(first.shape, first.strides, first.offset)
        for place, earlier in self._repeats:
            results[place] = results[earlier]
        return tuple(results)


class _View:
    """Where a result lies, counted from the start of another tensor with the same storage."""

    def __init__(self, place: int, result: Tensor, holder: Tensor) -> None:
        if result.dtype != holder.dtype or any(x.is_conj() or x.is_neg() for x in (result, holder)):
            raise ValueError(f"result {place} reads its memory as other numbers than it holds")
        self.place, self.shape, self.strides = place, result.shape, result.stride()
        self.offset = int(result.storage_offset() - holder.storage_offset())

    def of(self, holder: Tensor) -> Tensor:
        return holder.as_strided(self.shape, self.strides, holder.storage_offset() + self.offset)


def _by_storage(values: Sequence[Any]) -> dict[UntypedStorage, list[int]]:
    indices: dict[UntypedStorage, list[int]] = {}
    for index, value in enumerate(values):
        if isinstance(value, Tensor):
            indices.setdefault(value.untyped_storage(), []).append(index)
    return indices


def _holder(result: Tensor, arguments: Sequence[Any], indices: list[int]) -> int:
    """Of the arguments in its storage, the last that starts no later than the result."""

    def distance(index: int) -> tuple[bool, int]:
        gap = result.data_ptr() - arguments[index].data_ptr()
        return gap < 0, abs(gap)

    return min(indices, key=distance)


def _storage_of(results: Sequence[Any], places: list[int]) -> tuple[Tensor, list[_View]]:
    """All of the memory that these results share, and them, with one that is no view first."""
    places = sorted(places, key=lambda place: results[place]._is_view())
    first: Tensor = results[places[0]]
    memory = first.as_strided((first.untyped_storage().nbytes() // first.itemsize,), (1,), 0)
    return memory, [_View(place, results[place], memory) for place in places]
