"""What `compile` returns for an exported program."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch
from torch.utils._pytree import tree_unflatten

from mublaslt_dialect.errors import ArgumentError, ExecutionError
from mublaslt_mlir.execution.device_array import is_device
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.frontends.pytorch.exported.constraints import REFUSAL
from mublaslt_mlir.frontends.pytorch.exported.model import Model
from mublaslt_mlir.frontends.pytorch.exported.weights import as_array, as_tensor, place_of
from mublaslt_mlir.frontends.pytorch.profiling import with_events
from mublaslt_mlir.frontends.pytorch.weights.frozen import stamp
from mublaslt_mlir.frontends.pytorch.weights.optimizer_steps import watch_optimizers
from mublaslt_mlir.value_types import Signature
from mublaslt_passes.report import Report


class ExportedFunction:
    """It is called as the model is. Like `ExportedProgram.module()`, it shares the weights."""

    def __init__(self, model: Model, function: Function) -> None:
        self._model, self._function = dataclasses.replace(model, source=""), function
        self._run = with_events(self._call_flat, "of an exported program")
        weights = list(model.weights.values())
        self._frozen = [weights[index - model.input_count] for index in model.frozen]
        self._stamps = self._current_stamps()
        self._weights = self._placed_weights()
        watch_optimizers()

    @property
    def report(self) -> Report:
        return self._function.report

    @property
    def target(self) -> str:
        return self._function.target

    @property
    def signature(self) -> Signature:
        """That of the flattened inputs and outputs."""
        whole = self._function.signature
        count = sum(leaf.index is not None for leaf in self._model.outputs)
        inputs = whole.arguments[: self._model.input_count]
        return Signature(whole.name, inputs, whole.results[:count])

    def counters(self) -> dict[str, int]:
        return self._function.counters()

    def __repr__(self) -> str:
        return f"<mublaslt_mlir.ExportedFunction {self.signature} for {self.target}>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        results = self._run(*self._inputs(arguments, keywords))
        leaves = [
            leaf.value if leaf.index is None else results[leaf.index]
            for leaf in self._model.outputs
        ]
        for position, leaf in enumerate(self._model.outputs):
            if leaf.is_number:
                leaves[position] = leaves[position].item()
        return tree_unflatten(leaves, self._model.output_tree)

    def _inputs(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        model = self._model
        try:
            given = model.input_tree.flatten_up_to((arguments, keywords))
        except ValueError as error:
            names = tree_unflatten([leaf.name for leaf in model.inputs], model.input_tree)
            call = ", ".join([*map(str, names[0]), *(f"{key}=..." for key in names[1])])
            raise ArgumentError(f"the model was exported for a call with ({call})") from error
        for leaf, value in zip(model.inputs, given, strict=True):
            if leaf.index is None and not _is_same(value, leaf.value):
                raise ArgumentError(f"{REFUSAL}{leaf.name} == {leaf.value!r}")
        return [x for leaf, x in zip(model.inputs, given, strict=True) if leaf.index is not None]

    def _call_flat(self, *inputs: Any) -> list[torch.Tensor]:
        if (stamps := self._current_stamps()) != self._stamps:
            self._function, self._weights = self._function._afresh(), self._placed_weights()
            self._stamps = stamps
        try:
            returned = self._function(*self._placed(inputs), *self._weights)
        except ExecutionError as error:
            if str(error).startswith(REFUSAL):
                raise ArgumentError(str(error)) from None
            raise
        if is_device(self.target):
            self._count_writes([*inputs, *self._model.weights.values()])
        flat = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
        results = flat[: len(flat) - len(self._model.updated)]
        return [each if isinstance(each, torch.Tensor) else as_tensor(each) for each in results]

    def _count_writes(self, arguments: list[Any]) -> None:
        """PyTorch does not see those that went through NumPy."""
        for index in self._model.updated:
            if _is_on_cpu(arguments[index]):
                torch.autograd.graph.increment_version(arguments[index])

    def _current_stamps(self) -> list[object]:
        """Assigning to a weight's `data` moves it, and leaves the view that was placed behind."""
        return [*map(stamp, self._frozen), *map(place_of, self._model.weights.values())]

    def _placed_weights(self) -> list[Any]:
        return self._placed(weight.detach() for weight in self._model.weights.values())

    def _placed(self, values: Any) -> list[Any]:
        """A function for a device uploads NumPy's arrays, and no others."""
        if not is_device(self.target):
            return list(values)
        return [as_array(x) if _is_on_cpu(x) else x for x in values]


def _is_on_cpu(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cpu


def _is_same(given: Any, fixed: Any) -> bool:
    return type(given) is type(fixed) and repr(given) == repr(fixed)
