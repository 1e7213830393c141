"""For serving, `frozen` lets the weights be packed once instead of in every call."""

import timeit

import torch
from torch import nn

model = nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768)).eval()
x = torch.randn(16, 768)

with torch.no_grad():
    for frozen in (False, True):
        compiled = torch.compile(model, backend="mublaslt", options={"frozen": frozen})
        torch.testing.assert_close(compiled(x), model(x))
        seconds = min(timeit.repeat("compiled(x)", number=5, repeat=10, globals=locals())) / 5
        print(f"frozen={frozen}: {seconds * 1e6:.0f} us")
