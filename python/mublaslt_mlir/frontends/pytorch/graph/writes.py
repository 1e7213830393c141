"""What a compiled graph runs to change an input or a buffer.

AOTAutograd has counted the write already. So these write through `data`, which has a version
counter of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from torch import Tensor

from mublaslt_dialect.errors import ArgumentError


def write_back(state: Tensor, new: Tensor) -> None:
    state.data.copy_(new)


def uncounted(op: Callable[..., Any]) -> Callable[..., None]:
    def update_in_place(state: Tensor, *args: Any, **kwargs: Any) -> None:
        op(state.data, *args, **kwargs)

    return update_in_place


def allowing_overlap(function: Callable[..., Any], updated: Collection[int]) -> Callable[..., Any]:
    """Dynamo does not trace again when inputs begin to overlap. The region then gets copies."""

    def run(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except ArgumentError:
            copies = [x.clone() if index in updated else x for index, x in enumerate(arguments)]
        results = function(*copies)
        for index in updated:
            write_back(arguments[index], copies[index])
        return results

    return run
