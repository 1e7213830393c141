"""What the import of an exported program gives."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import TreeSpec

from mublaslt_mlir.frontends.pytorch.exported.weights import as_array, save_weights


@dataclasses.dataclass(frozen=True)
class Leaf:
    """An input or an output of the model, in the order of its flattened pytree."""

    name: str
    index: int | None
    """Its place among the function's arguments or results. None if the export fixed its value."""
    value: Any = None
    """The fixed value; else an input's example, if the program has kept it."""
    is_number: bool = False


@dataclasses.dataclass(frozen=True)
class Model:
    source: str
    """A linalg function of the inputs that are not fixed, and then of the weights."""
    inputs: list[Leaf]
    outputs: list[Leaf]
    weights: dict[str, torch.Tensor]
    """The parameters, buffers and constants that it reads. Tied ones appear once."""
    updated: list[int]
    """The arguments that the model writes to. They are updated where they lie."""
    input_tree: TreeSpec
    output_tree: TreeSpec
    device: torch.device

    @property
    def input_count(self) -> int:
        return sum(leaf.index is not None for leaf in self.inputs)

    @property
    def frozen(self) -> list[int]:
        indices = range(self.input_count, self.input_count + len(self.weights))
        return [index for index in indices if index not in self.updated]

    def as_arrays(self) -> tuple[list[Any] | None, list[Any]]:
        """The example inputs, if the program has kept them, and the weights."""
        examples = [leaf.value for leaf in self.inputs if leaf.index is not None]
        arrays = [as_array(x) if isinstance(x, torch.Tensor) else x for x in examples]
        weights = list(map(as_array, self.weights.values()))
        return None if any(x is None for x in arrays) else arrays, weights

    def save_weights(self, path: Path) -> None:
        save_weights(self.weights, path)
