"""Training compiles the backward pass too. `on_report` gets each graph's report."""

import torch
from torch import nn

import mublaslt_mlir as ml

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 8))
reports: list[ml.Report] = []
compiled = torch.compile(model, backend="mublaslt", options={"on_report": reports.append})

x = torch.randn(256, 16)
y = x[:, :8] * x[:, 8:]
optimizer, losses = torch.optim.Adam(model.parameters(), 2e-2), []
for _ in range(100):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(compiled(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

forward, backward = reports
print(f"Forward:\n{forward}\n\nBackward:\n{backward}\n")
print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")
assert losses[-1] < losses[0] / 10
assert any("dgelu" in record.absorbed for record in backward)
