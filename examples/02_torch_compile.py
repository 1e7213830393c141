"""One line compiles a PyTorch model. The backend is found by its name, with no import."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(384, 1536), nn.GELU(), nn.Linear(1536, 384)).eval()
compiled = torch.compile(model, backend="mublaslt")

x = torch.randn(128, 384)
with torch.no_grad():
    y, expected = compiled(x), model(x)

torch.testing.assert_close(y, expected)
print(f"The largest difference from eager is {(y - expected).abs().max():.1e}.")
