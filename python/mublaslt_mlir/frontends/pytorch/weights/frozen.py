"""Keeps packed weights from going stale."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.frontends.pytorch.weights.optimizer_steps import steps_on, watch_optimizers


def stamp(weight: torch.Tensor) -> object:
    """Differs once the weight's values may."""
    version = 0 if weight.is_inference() else weight._version
    # `Module.to` swaps the storage and keeps the tensor and its version.
    storage = weight.untyped_storage()
    return weakref.ref(storage), version, steps_on(storage)


class FrozenWeights:
    """A function with frozen arguments, started afresh when PyTorch has seen one change.

    So `load_state_dict` after the first call costs a new packing, and gives no wrong answer.
    """

    def __init__(self, function: Function, frozen: Sequence[int]) -> None:
        self._function, self._frozen = function, frozen
        self._stamps: list[object] | None = None
        watch_optimizers()

    def __call__(self, *arguments: Any) -> Any:
        stamps = [stamp(arguments[index]) for index in self._frozen]
        if stamps != self._stamps:
            if self._stamps is not None:
                self._function = self._function._afresh()
            self._stamps = stamps
        return self._function(*arguments)
