"""PyTorch's own settings for the precision of f32 products."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name


@dataclasses.dataclass(frozen=True)
class Precision:
    """Where a device may use TF32."""

    in_matmuls: bool = False
    in_convolutions: bool = False

    @staticmethod
    def current() -> Precision:
        """These two also answer for the older settings, whose getters can raise."""
        backends: Any = torch.backends
        matmul, convolution = backends.cuda.matmul, backends.cudnn.conv
        return Precision(matmul.fp32_precision == "tf32", convolution.fp32_precision == "tf32")

    def numerics_of(self, region: Iterable[Node]) -> str:
        """Convolutions become matmuls, so one that needs full precision decides for its region."""
        has_convolution = any(aten_name(node) == "convolution.default" for node in region)
        allows_tf32 = self.in_matmuls and (self.in_convolutions or not has_convolution)
        return "tf32" if allows_tf32 else "default"
