"""`explain` says what was fused into each matmul, and what stopped it, by module and line."""

import torch
from torch import nn

import mublaslt_mlir as ml


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(64, 256), nn.Linear(256, 32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.up(x).relu()
        gated = self.down(hidden).sigmoid()
        return torch.cumsum(gated, 0)


with torch.no_grad():
    report = ml.explain(Model(), torch.randn(16, 64))
print(report)

assert {"bias", "relu"} <= report[0].absorbed
assert report[1].reason == "unknown_epilogue"  # The library has no sigmoid; a kernel computes it.
assert [op.operation for op in report.uncompiled] == ["aten.cumsum"]
