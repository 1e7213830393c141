"""Asks eager's own kernels what an op does, by running them on stand-ins for its operands.

PyTorch traces with Python imitations of its kernels. They accept types and arguments that the
kernels refuse, and they guess the strides and types of results.
"""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch._ops import OpOverload
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from mublaslt_mlir.frontends.pytorch.emit.specs import MAX_RANK, stride_order

_SYMBOLS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_LARGE_FLOAT = 1e38
_WIDE_RANGE = torch.bfloat16, torch.float32, torch.float64
# These kernels refuse sizes that are no multiples of their blocks, or even crash on them.
_BLOCKED, _BLOCK = ("_int_mm", "_scaled_mm", "_weight_int8pack_mm"), 64


@dataclasses.dataclass(frozen=True)
class StandIn:
    """A tensor whose elements all equal `fill`. Zero is a valid index into any axis."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    fill: float = 0

    @staticmethod
    def like(tensor: torch.Tensor) -> StandIn:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise _UnknownError
        shape, strides = (tuple(map(_hint, sizes)) for sizes in (tensor.shape, tensor.stride()))
        return StandIn(shape, strides, tensor.dtype, tensor.device)

    @property
    def order(self) -> list[int]:
        return stride_order(self.shape, self.strides)

    def allocate(self) -> torch.Tensor:
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        count = 0 if 0 in self.shape else last + 1
        storage = torch.full((count,), self.fill, dtype=self.dtype, device=self.device)
        return storage.as_strided(self.shape, self.strides)

    def shrunk(self, sizes: Mapping[int, int]) -> StandIn:
        """With smaller sizes, and the same order of axes, gaps and broadcasts."""
        shape = tuple(sizes.get(size, size) for size in self.shape)
        strides, span, small_span = [0] * len(shape), 1, 1
        for axis in reversed(self.order):
            if self.strides[axis]:
                strides[axis] = small_span * (1 if self.strides[axis] <= span else 2)
            if self.strides[axis] and shape[axis] > 1:
                span = self.strides[axis] * self.shape[axis]
                small_span = strides[axis] * shape[axis]
        return dataclasses.replace(self, shape=shape, strides=tuple(strides))


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """It is empty if there is no telling."""

    refusal: str | None = None
    results: tuple[StandIn | None, ...] = ()


class _UnknownError(Exception):
    """Something has no stand-in."""


def eager_refusal(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """The error that eager gives for these traced operands, or may give for their values."""
    try:
        call = tree_map(_demanding_stand_in, (list(args), dict(kwargs)))
    except _UnknownError:
        return None
    return _run(op, *_shrunk(op, *call)).refusal and _run(op, *call).refusal


def eager_results(
    op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], traced: Any, *, shrink: bool
) -> tuple[StandIn | None, ...]:
    """What eager gives for each leaf of `traced`. Empty if there is nothing to correct.

    With `shrink` it runs at full size only to confirm what a run on small operands found. That is
    for kernels which check that their operands fit together.
    """
    try:
        call = tree_map(_stand_in, (list(args), dict(kwargs)))
        expected = list(map(_described, tree_leaves(traced)))
    except _UnknownError:
        return ()
    if shrink and _agrees(_run(op, *_shrunk(op, *call)), expected):
        return ()
    return _run(op, *call).results


def _hint(number: Any) -> Any:
    kind = _SYMBOLS.get(type(number))
    if kind and number.node.hint is None:
        raise _UnknownError
    return kind(number.node.hint) if kind else number


def _stand_in(operand: Any) -> Any:
    return StandIn.like(operand) if isinstance(operand, torch.Tensor) else _hint(operand)


def _demanding_stand_in(operand: Any) -> Any:
    """A float that is known only at run time stands in as one that narrow types cannot hold.

    An op that checks its range then stays in PyTorch, which checks it on every call.
    """
    if isinstance(operand, torch.SymFloat):
        return _LARGE_FLOAT
    if isinstance(operand, torch.Tensor) and not operand.ndim and operand.dtype in _WIDE_RANGE:
        return dataclasses.replace(StandIn.like(operand), fill=_LARGE_FLOAT)
    return _stand_in(operand)


def _described(result: Any) -> StandIn | None:
    return StandIn.like(result) if isinstance(result, torch.Tensor) else None


def _agrees(outcome: _Outcome, expected: Sequence[StandIn | None]) -> bool:
    return outcome.refusal is None and all(
        (real.dtype, real.order) == (guess.dtype, guess.order)
        for real, guess in zip(outcome.results, expected, strict=False)
        if real and guess and 0 not in guess.shape
    )


def _shrunk(op: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Sizes become small, and keep their order. A number that could name an axis stays."""
    schema = op._schema.arguments
    counts = [n for n in range(min(len(args), len(schema))) if "int" in str(schema[n].type)]
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, StandIn)]
    found = {size for tensor in tensors for size in tensor.shape}
    found |= {leaf for n in counts for leaf in tree_leaves(args[n]) if isinstance(leaf, int)}
    large = sorted(size for size in found if size > MAX_RANK)
    sizes = {size: small for small, size in enumerate(large, MAX_RANK + 1)}
    if op.__name__.startswith(_BLOCKED):
        sizes = {size: min(size, n * _BLOCK + size % _BLOCK) for n, size in enumerate(large, 1)}
    args = [
        tree_map_only(int, lambda size: sizes.get(size, size), each) if n in counts else each
        for n, each in enumerate(args)
    ]
    shrunk: tuple[Any, Any] = tree_map_only(StandIn, lambda x: x.shrunk(sizes), (args, kwargs))
    return shrunk


_MOST_OUTCOMES = 4096
_outcomes: dict[str, _Outcome] = {}


def _run(op: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> _Outcome:
    # As text, since 1, 1.0 and True are equal keys.
    key = repr((op, args, kwargs, torch.get_default_dtype()))
    if len(_outcomes) >= _MOST_OUTCOMES:
        _outcomes.clear()
    if key not in _outcomes:
        with plain_eager():
            _outcomes[key] = _attempt(op, args, kwargs)
    return _outcomes[key]


def _attempt(op: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> _Outcome:
    try:
        args, kwargs = tree_map_only(StandIn, StandIn.allocate, (args, kwargs))
    except RuntimeError:
        return _Outcome()
    try:
        return _Outcome(results=tuple(map(_described, tree_leaves(op(*args, **kwargs)))))
    except (torch.OutOfMemoryError, _UnknownError):
        return _Outcome()
    except Exception as error:
        return _Outcome(refusal=str(error).partition("\n")[0])


@contextlib.contextmanager
def plain_eager() -> Iterator[None]:
    """Suspends everything that tracing puts between a call and its kernel."""
    with (
        _disable_current_modes(),
        no_python_dispatcher(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableFuncTorch(),
        torch._C._DisableAutocast(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        yield
