"""Keeps packed weights from going stale."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

# Fused optimizers write to a weight without raising its version.
_STEPS: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()


def _count_step(optimizer: torch.optim.Optimizer, *_arguments: Any) -> None:
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            local = getattr(parameter, "_local_tensor", parameter)  # Of a DTensor.
            if parameter.grad is not None and local.layout is torch.strided:
                storage = local.untyped_storage()
                _STEPS[storage] = _STEPS.get(storage, 0) + 1


@functools.cache
def _watch_optimizers() -> None:
    # A compiled step would otherwise trace the hook.
    hook = torch.compiler.disable(_count_step)  # type: ignore[no-untyped-call]
    register_optimizer_step_post_hook(hook)


def _writes_to(weight: torch.Tensor) -> int:
    version = 0 if weight.is_inference() else weight._version
    return version + _STEPS.get(weight.untyped_storage(), 0) if _STEPS else version


class FrozenWeights:
    """A function with frozen arguments, replaced when PyTorch has seen one written in place.

    So `load_state_dict` after the first call costs a new packing, and gives no wrong answer.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        rebuild: Callable[[], Callable[..., Any]],
        frozen: Sequence[int],
    ) -> None:
        self._function, self._rebuild, self._frozen = function, rebuild, frozen
        self._versions: list[int] | None = None
        _watch_optimizers()

    def __call__(self, *arguments: Any) -> Any:
        versions = [_writes_to(arguments[index]) for index in self._frozen]
        if versions != self._versions:
            if self._versions is not None:
                self._function = self._rebuild()
            self._versions = versions
        return self._function(*arguments)
