"""Whether a region or PyTorch runs an attention, with every limit that decides it.

Dynamic sizes count as they were traced. Any route is right at any size, so none adds a guard.
"""

from __future__ import annotations

import dataclasses
import enum
import math

import torch
from torch.nn.attention import SDPBackend

from mublaslt_mlir.frontends.pytorch.emit.specs import traced
from mublaslt_mlir.frontends.pytorch.graph.eager_semantics import plain_eager
from mublaslt_passes.target.attention import WIDEST_KERNEL

# PyTorch's op cuts a region in two, which costs the host about as much as a GPU needs for
# this many FLOPs. cuDNN is a quarter to a half faster than our kernel on matrix units.
FEWEST_FLOPS_FOR_CUDNN = 2**34
FEWEST_TOKENS_FOR_CUDNN = 384
# Our kernel has no matrix units for f32, or for wider heads, and PyTorch's have.
WIDEST_ON_MATRIX_UNITS = 128
FEWEST_FLOPS_WITHOUT_MATRIX_UNITS = 2**30
# A backward pass holds this many scores at once.
MOST_SCORES_OF_A_BLOCK = 2**24

_NARROW = torch.float16, torch.bfloat16


class Route(enum.Enum):
    REGION = enum.auto()
    """Written out, for a region to fuse."""
    PYTORCH = enum.auto()
    """PyTorch's fused kernel, forward and backward."""
    BLOCKS = enum.auto()
    """A region's forward pass, and a backward pass that recomputes blocks of scores."""


@dataclasses.dataclass(frozen=True)
class Problem:
    device: str
    dtype: torch.dtype
    heads: int
    """Those of the whole batch."""
    queries: int
    keys: int
    depth: int
    width: int
    eager_kernel: SDPBackend
    has_mask: bool = False
    has_dropout: bool = False
    trains: bool = False
    strict: bool = False

    @property
    def scores(self) -> int:
        return self.heads * self.queries * self.keys


def is_short(queries: int, keys: int, depth: int, width: int) -> bool:
    """Whether the scores are no more numbers than the operands and the result."""
    return queries * keys <= (queries + keys) * (depth + width)


def route_of(problem: Problem) -> Route:
    is_served = problem.eager_kernel != SDPBackend.MATH
    # A fused kernel draws dropout's masks in a way of its own.
    if is_served and problem.has_dropout:
        return Route.PYTORCH
    if is_served and problem.device == "musa":
        return Route.REGION if _is_decoding(problem) else Route.PYTORCH
    if is_short(problem.queries, problem.keys, problem.depth, problem.width):
        return Route.REGION
    if is_served:
        return Route.PYTORCH if problem.trains or _pytorch_is_faster(problem) else Route.REGION
    # Dropout's mask can only be drawn whole.
    is_divisible = problem.trains and not problem.has_dropout
    return (
        Route.BLOCKS if is_divisible and problem.scores > MOST_SCORES_OF_A_BLOCK else Route.REGION
    )


def _is_decoding(problem: Problem) -> bool:
    """Matrix units gain one query nothing, and PyTorch's op would cut every layer in two.

    A size that is traced as 1 is static, so no prompt runs through the same graph.
    """
    fits = max(problem.depth, problem.width) <= WIDEST_KERNEL
    return problem.queries == 1 and fits and not (problem.trains or problem.strict)


def _pytorch_is_faster(problem: Problem) -> bool:
    # Its kernels skip hidden keys.
    if problem.strict:
        return False
    if problem.device != "cuda":
        return problem.dtype == torch.float64
    flops = 2 * problem.scores * (problem.depth + problem.width)
    if problem.dtype not in _NARROW or max(problem.depth, problem.width) > WIDEST_ON_MATRIX_UNITS:
        return flops >= FEWEST_FLOPS_WITHOUT_MATRIX_UNITS
    return (
        problem.eager_kernel == SDPBackend.CUDNN_ATTENTION
        and not problem.has_mask
        and min(problem.queries, problem.keys) >= FEWEST_TOKENS_FOR_CUDNN
        and flops >= FEWEST_FLOPS_FOR_CUDNN
    )


def problem_of(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    dropout: float,
    causal: bool,
    grouped: bool,
    strict: bool,
) -> Problem:
    operands = query, key, value, mask
    *batch, queries, depth = map(traced, query.shape)
    keys, width = map(traced, value.shape[-2:])
    return Problem(
        *(query.device.type, query.dtype, math.prod(batch), queries, keys, depth, width),
        _eager_kernel(operands, dropout, causal, grouped),
        has_mask=mask is not None,
        has_dropout=bool(dropout),
        trains=torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands),
        strict=strict,
    )


def _eager_kernel(
    operands: tuple[torch.Tensor | None, ...], dropout: float, causal: bool, grouped: bool
) -> SDPBackend:
    """Asks PyTorch, which also knows the device's generation and the user's `sdpa_kernel`."""
    query = operands[0]
    assert query is not None
    layouts = [None if x is None else _Layout.of(x) for x in operands]
    with plain_eager():
        try:
            stand_ins = [None if each is None else each.one_row() for each in layouts]
            choice = torch.ops.aten._fused_sdp_choice(
                *stand_ins, float(dropout), bool(causal), enable_gqa=bool(grouped)
            )
        except NotImplementedError:
            is_flash = query.device.type == "musa" and query.dtype in _NARROW
            return SDPBackend.FLASH_ATTENTION if is_flash else SDPBackend.MATH
        except RuntimeError:
            return SDPBackend.MATH
    return SDPBackend(choice)


@dataclasses.dataclass(frozen=True)
class _Layout:
    """All of a tensor that PyTorch's choice of a kernel depends on."""

    shape: tuple[int, ...]
    has_packed_rows: bool
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool

    @staticmethod
    def of(x: torch.Tensor) -> _Layout:
        is_packed = x.ndim > 0 and traced(x.stride()[-1]) == 1
        return _Layout(tuple(map(traced, x.shape)), is_packed, x.dtype, x.device, x.requires_grad)

    def one_row(self) -> torch.Tensor:
        row = self.shape[-1:] if self.has_packed_rows else ()
        memory = torch.empty(row, dtype=self.dtype, device=self.device)
        return memory.expand(self.shape).requires_grad_(self.requires_grad)
