"""The allow-list: how each ATen op that a region may hold is written. The rest stay in PyTorch."""

from . import (
    activations,
    bits,
    indexing,
    integers,
    losses,
    matmuls,
    normalization,
    pointwise,
    pooling,
    reductions,
    scatters,
    shapes,
)
from .table import RULES, Call, Kind, Rule

__all__ = [
    "RULES",
    "Call",
    "Kind",
    "Rule",
    "activations",
    "bits",
    "indexing",
    "integers",
    "losses",
    "matmuls",
    "normalization",
    "pointwise",
    "pooling",
    "reductions",
    "scatters",
    "shapes",
]
