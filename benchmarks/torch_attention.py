"""Attention through torch.compile on a GPU, beside eager. It fails if a shape is much slower.

python benchmarks/torch_attention.py [NAME...]
"""

import argparse
import sys

import timing
import torch
from attention import SHAPES, capped, in_window
from torch.nn.functional import scaled_dot_product_attention as sdpa

LEAST_RATIO = 0.95


def capped_window(q, k, v):
    places = torch.arange(q.size(2), device=q.device)
    scores = capped(q @ k.mT * q.size(3) ** -0.5)
    return scores.masked_fill(~in_window(0, 0, places[:, None], places), -torch.inf).softmax(-1) @ v


def program(name):
    """The function, and its arguments."""
    batch, heads, tokens, width, change = SHAPES[name]
    operands = [torch.randn(batch, heads, tokens, width, device="cuda").bfloat16() for _ in "qkv"]
    places = torch.arange(tokens, device="cuda")
    if change == "capped_window":
        return capped_window, operands
    if change == "padding":
        lengths = torch.linspace(tokens // 2, tokens, batch, device="cuda")
        operands.append(places < lengths[:, None, None, None])
    elif change == "bool":
        operands.append(places <= places[:, None])
    causal = change == "causal"
    return (lambda *operands: sdpa(*operands, is_causal=causal)), operands


def measure(name):
    function, operands = program(name)
    torch.compiler.reset()
    reports = []
    options = {"on_report": reports.append}
    compiled = torch.compile(function, backend="mublaslt", dynamic=False, options=options)
    calls = {timing.OURS: lambda: compiled(*operands), "eager": lambda: function(*operands)}
    timing.check(name, calls[timing.OURS](), calls["eager"]().float(), 3e-2)
    times = timing.compare({who: timing.on_gpu(call) for who, call in calls.items()}, rounds=9)
    ratio = times["eager"] / times[timing.OURS]
    route = "a region" if reports[0].lowered_flops else "PyTorch"
    cells = ", ".join(f"{who} {time:.0f} us" for who, time in times.items())
    print(f"{name:15} {cells}: {ratio:.2f}x, run by {route}", flush=True)
    return ratio


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    # At the size of ViT, the time is that of calling a compiled function.
    names = [name for name in SHAPES if name != "vit"]
    parser.add_argument("names", nargs="*", default=names, metavar="NAME")
    options = parser.parse_args()
    print(torch.cuda.get_device_name())
    torch.manual_seed(0)
    slow = [name for name in options.names if measure(name) < LEAST_RATIO]
    sys.exit(f"under {LEAST_RATIO}x eager: {', '.join(slow)}" if slow else 0)


if __name__ == "__main__":
    main()
