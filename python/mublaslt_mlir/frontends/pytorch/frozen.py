"""Keeps packed weights from going stale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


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

    def __call__(self, *arguments: Any) -> Any:
        weights = [arguments[index] for index in self._frozen]
        versions = [0 if weight.is_inference() else weight._version for weight in weights]
        if versions != self._versions:
            if self._versions is not None:
                self._function = self._rebuild()
            self._versions = versions
        return self._function(*arguments)
