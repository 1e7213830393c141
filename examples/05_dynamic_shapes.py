"""With dynamic axes, one compile serves every batch size and sequence length."""

import torch
from torch import nn

import mublaslt_mlir as ml

model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64)).eval()
reports: list[ml.Report] = []
options = {"on_report": reports.append}
compiled = torch.compile(model, backend="mublaslt", dynamic=True, options=options)

with torch.no_grad():
    for batch, length in [(2, 7), (3, 50), (16, 9)]:
        x = torch.randn(batch, length, 64)
        torch.testing.assert_close(compiled(x), model(x))

[report] = reports
print(report)
