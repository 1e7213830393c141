"""What a compiled graph runs to change an input or a buffer.

AOTAutograd has counted the write already. So these write through `data`, which has a version
counter of its own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from mublaslt_dialect.errors import ArgumentError


def _destination(state: Tensor) -> Tensor:
    """An inference tensor has no counter, and refuses a write outside inference mode."""
    return state if state.is_inference() else state.data


def write_back(state: Tensor, new: Tensor) -> None:
    _destination(state).copy_(new)


def uncounted(op: Callable[..., Any]) -> Callable[..., None]:
    def update_in_place(state: Tensor, *args: Any, **kwargs: Any) -> None:
        op(_destination(state), *args, **kwargs)

    return update_in_place


def allowing_overlap(function: Callable[..., Any], updated: Collection[int]) -> Callable[..., Any]:
    """Dynamo does not trace again when inputs begin to overlap. The region then gets copies."""

    def run(*arguments: Any) -> Any:
        # Otherwise the copying back raises eager's error.
        if torch.is_inference_mode_enabled() or not any(
            arguments[index].is_inference() for index in updated
        ):
            with contextlib.suppress(ArgumentError):
                return function(*arguments)
        copies = [x.clone() if index in updated else x for index, x in enumerate(arguments)]
        results = function(*copies)
        for index in updated:
            write_back(arguments[index], copies[index])
        return results

    return run
