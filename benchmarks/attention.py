"""Attention from linalg on a GPU, beside PyTorch's own kernels and FlexAttention.

    python benchmarks/attention.py [--routes] [NAME...]

`--routes` adds the two routes that MUSA has: the portable kernel, and blocks of library calls.
Each error is against f64, on the last rows of one head, and relative to the largest value.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import timing
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa

import mublaslt_mlir as ml

sys.path.insert(0, str(Path(__file__).parents[1] / "test" / "passes" / "kernels" / "attention"))
from attention_programs import Case
from routes import profile_with

WINDOW = 1024
CHECKED_ROWS = 256
# Batch, heads, tokens, width, and what is done to the scores.
SHAPES = {
    "bert": (32, 12, 512, 64, "none"),
    "whisper": (8, 12, 1500, 64, "none"),
    "causal_64": (1, 32, 8192, 64, "causal"),
    "causal_128": (4, 16, 4096, 128, "causal"),
    "padding_tensor": (32, 12, 512, 64, "padding"),
    "causal_tensor": (1, 32, 8192, 64, "bool"),
    "capped_window": (4, 16, 4096, 128, "capped_window"),
    "long": (1, 32, 32768, 64, "causal"),
    "vit": (64, 12, 197, 64, "none"),
}


def in_window(_batch, _head, row, column):
    return (column <= row) & (row - column < WINDOW)


def capped(score, *_):
    return 50 * torch.tanh(score / 50)


def peers(change, q, k, v, mask):
    if change == "capped_window":
        blocks = create_block_mask(in_window, None, None, q.size(2), q.size(2))
        flex = torch.compile(flex_attention)
        return {"flex": lambda: flex(q, k, v, capped, blocks)}

    def through(backend):
        with sdpa_kernel(backend):
            return sdpa(q, k, v, is_causal=change == "causal")

    if mask is not None:
        return {"default": lambda: sdpa(q, k, v, mask)}
    return {
        "default": lambda: sdpa(q, k, v, is_causal=change == "causal"),
        "flash2": lambda: through(SDPBackend.FLASH_ATTENTION),
    }


def reference(change, q, k, v, mask):
    tokens = torch.arange(q.size(2), device="cuda")
    rows = tokens[-CHECKED_ROWS:, None]
    scores = q[0, -1, -CHECKED_ROWS:].double() @ k[0, -1].double().T * q.size(3) ** -0.5
    seen = tokens >= 0
    if change == "capped_window":
        scores, seen = capped(scores), in_window(0, 0, rows, tokens)
    elif change == "padding":
        seen = mask[0, 0]
    elif change != "none":
        seen = tokens <= rows
    return scores.masked_fill(~seen, -torch.inf).softmax(-1) @ v[0, -1].double()


def measure(name, profiles):
    batch, heads, tokens, width, change = SHAPES[name]
    case = Case(tokens, tokens, width, width, batch, heads, 1, "bf16", change, window=WINDOW)
    q, k, v = (torch.randn(batch, heads, tokens, width, device="cuda").bfloat16() for _ in "qkv")
    places = torch.arange(tokens, device="cuda")
    mask, extras = None, []
    if change == "padding":
        extras = [places < torch.linspace(tokens // 2, tokens, batch, device="cuda")[:, None]]
        mask = extras[0][:, None, None]
    elif change == "bool":
        extras = [mask := places <= places[:, None]]
    arguments = q.unsqueeze(2), k, v, *extras
    functions = {
        who: ml.compile(case.source, "cuda", profile=file) for who, file in profiles.items()
    }
    calls = {who: lambda f=f: f(*arguments).squeeze(2) for who, f in functions.items()}
    calls |= peers(change, q, k, v, mask)
    wanted = reference(change, q, k, v, mask)
    errors = {
        who: float((call()[0, -1, -CHECKED_ROWS:] - wanted).abs().max() / wanted.abs().max())
        for who, call in calls.items()
    }
    times = timing.compare({who: timing.on_gpu(call) for who, call in calls.items()}, rounds=7)
    cells = (f"{who} {time:.0f} us ({errors[who]:.1e})" for who, time in times.items())
    scratch = (f"{who} {f.counters()['scratch_bytes'] / 2**20:.0f}" for who, f in functions.items())
    print(f"{name:15} {', '.join(cells)}; MiB of scratch: {', '.join(scratch)}", flush=True)
    return all(errors[who] <= 2 * errors[list(calls)[-1]] for who in profiles)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SHAPES), metavar="NAME")
    parser.add_argument("--routes", action="store_true", help="also time the portable routes")
    options = parser.parse_args()
    print(torch.cuda.get_device_name())
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        routes = ("kernel", "blocks") if options.routes else ()
        profiles = {"ours": ""} | {x: profile_with(Path(folder), "cuda", x) for x in routes}
        results = [measure(name, profiles) for name in options.names]
    sys.exit(0 if all(results) else "an error is more than twice that of PyTorch's kernel")


if __name__ == "__main__":
    main()
