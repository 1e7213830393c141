"""Counts optimizers' steps, since fused ones write to a weight without raising its version."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)


class _Steps:
    def __init__(self) -> None:
        self.by_storage: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = (
            weakref.WeakKeyDictionary()
        )
        # Those whose parameters are unknown, which count for every weight.
        self.traced = 0
        self.has_uncounted_traced = False


_STEPS = _Steps()


@functools.cache
def watch_optimizers() -> None:
    # Traced code cannot tell storages apart, so calling this breaks the graph.
    count = torch.compiler.disable(_count_by_storage)  # type: ignore[no-untyped-call]

    def hook(optimizer: Optimizer, *_arguments: Any) -> None:
        # PyTorch's own optimizers break the graph anyway, but a user's may have to stay whole.
        if torch.compiler.is_compiling() and not type(optimizer).__module__.startswith("torch."):
            _STEPS.has_uncounted_traced = True  # Tracing an increment would recompile each step.
        else:
            count(optimizer)

    # A step may both make gradients and clear them.
    register_optimizer_step_pre_hook(hook)
    register_optimizer_step_post_hook(hook)


def steps_on(storage: torch.UntypedStorage) -> int:
    """A number that grows when an optimizer may have written to `storage`."""
    if _STEPS.has_uncounted_traced:
        _STEPS.has_uncounted_traced = False
        _STEPS.traced += 1
    return _STEPS.traced + _STEPS.by_storage.get(storage, 0)


def _count_by_storage(optimizer: Optimizer) -> None:
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if not parameter.requires_grad and parameter.grad is None:
                continue
            local = getattr(parameter, "_local_tensor", parameter)  # Of a DTensor.
            try:
                storage = local.untyped_storage()
            except (RuntimeError, ValueError):
                continue  # Sparse, lazy or under vmap, and so never packed.
            _STEPS.by_storage[storage] = _STEPS.by_storage.get(storage, 0) + 1
