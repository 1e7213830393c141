"""Times `torch.compile(backend="mublaslt")` against eager and Inductor, on the CPU.

`minilm` is all-MiniLM-L6-v2 on 128 tokens. `training` is one step of a small language model:
forward, backward and AdamW, with the same uncompiled optimizer for all.
"""

from __future__ import annotations

import argparse
import copy
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timing
import torch
from timing import OURS
from torch import nn

BACKENDS: dict[str, dict[str, Any]] = {
    OURS: {"backend": "mublaslt"},
    f"{OURS}_frozen": {"backend": "mublaslt", "options": {"frozen": True}},
    "inductor": {},
}
PEERS = ("eager", "inductor")
VOCABULARY, WIDTH, HEADS, LAYERS, LENGTH = 1000, 256, 4, 4, 128


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        hidden = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *hidden)

    def forward(self, x: torch.Tensor) -> Any:
        parts = self.qkv(self.norm(x)).split(WIDTH, -1)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        blocks = [Block() for _ in range(LAYERS)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.body(self.embed(tokens[:, :-1]) + self.positions)
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def compiled(name: str, model: nn.Module) -> Any:
    return model if name == "eager" else torch.compile(model, dynamic=False, **BACKENDS[name])


@torch.no_grad()
def time_minilm(batch: int, flags: argparse.Namespace) -> dict[str, float]:
    import minilm_model

    model, inputs = minilm_model.load("host", "cpu"), minilm_model.inputs(batch, "cpu")
    expected, contenders = model(*inputs)[0], {}
    for name in (OURS, *[f"{OURS}_frozen"] * flags.frozen, *PEERS):
        call = functools.partial(compiled(name, model), *inputs)
        timing.check(name, call()[0], expected, 1e-5)
        contenders[name] = timing.Contender(call)
    return timing.compare(contenders, flags.rounds)


def training_step(name: str, model: nn.Module, tokens: torch.Tensor) -> Callable[[], Any]:
    forward = compiled(name, model)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        forward(tokens).backward()
        optimizer.step()

    return step


def time_training(batch: int, flags: argparse.Namespace) -> dict[str, float]:
    torch.manual_seed(0)
    original, tokens = LanguageModel(), torch.randint(VOCABULARY, (batch, LENGTH + 1))
    gradients, contenders = {}, {}
    for name in (OURS, *PEERS):
        model = copy.deepcopy(original)
        contenders[name] = timing.Contender(training_step(name, model, tokens))
        contenders[name].call()
        parts = [each.grad.flatten() for each in model.parameters() if each.grad is not None]
        gradients[name] = torch.cat(parts)
    for name, gradient in gradients.items():
        timing.check(name, gradient, gradients["eager"], 1e-4)
    return timing.compare(contenders, flags.rounds)


def main() -> None:
    workloads = {"minilm": time_minilm, "training": time_training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--frozen", action="store_true", help="time MiniLM with frozen weights too")
    parser.add_argument("--json", type=Path, help="where to write the results")
    flags = parser.parse_args()
    rows = []
    for workload in flags.workloads:
        for batch in flags.batches:
            torch.compiler.reset()
            label, times = f"{workload}, batch {batch}", workloads[workload](batch, flags)
            timing.print_row(f"{label}, us", times)
            print(f"  {timing.speedup([times], PEERS):.2f}x the faster of eager and Inductor")
            rows.append({"name": label, "wall_us": times})
    timing.save(flags.json, "torch.compile, f32", "host", rows=rows)


if __name__ == "__main__":
    main()
