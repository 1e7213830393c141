"""A small language model, its data and its training loop. As a script, one rank of two."""

import copy
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch_checks import Compiled, assert_same, results_and_gradients

VOCABULARY, LENGTH, WIDTH, HEADS, STEPS = 23, 12, 32, 4, 50


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        hidden = nn.Linear(WIDTH, 56), nn.GELU(), nn.Linear(56, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *hidden, nn.Dropout(0.1))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH) / 4)
        self.body = nn.Sequential(
            Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)
        )

    def forward(self, tokens):
        logits = self.body(self.embed(tokens[:, :-1]) + self.positions)
        return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def losses(model, parameters, seed):
    """Trains on arithmetic progressions."""
    torch.manual_seed(seed)
    optimizer, curve = torch.optim.AdamW(parameters, 5e-3), []
    for _ in range(STEPS):
        start, step = torch.randint(VOCABULARY, (6, 1)), torch.randint(1, 3, (6, 1))
        loss = model((start + step * torch.arange(LENGTH + 1)) % VOCABULARY)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return torch.tensor(curve)


def check_training(wrap=lambda model: model, seed=0):
    torch.manual_seed(0)
    ours = LanguageModel()
    eager = copy.deepcopy(ours)
    compiled = Compiled(wrap(ours), fullgraph=False)
    curve = losses(compiled, ours.parameters(), seed)
    assert_same(curve, losses(wrap(eager), eager.parameters(), seed), 1e-4)
    assert curve[-5:].mean() < curve[0] / 2
    compiled.assert_matmuls_lowered()
    return ours, compiled


def check_data_parallel():
    def wrap(model):
        return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)

    # Dynamo cuts the graph at each bucket, to overlap the reductions; this model fills two.
    dist._DEFAULT_FIRST_BUCKET_BYTES = 40_000
    model, compiled = check_training(wrap, seed=dist.get_rank())
    assert len(compiled.graphs) == 4
    weights = [torch.empty_like(model.positions) for _ in range(2)]
    dist.all_gather(weights, model.positions.detach())
    assert torch.equal(*weights)


def check_tensor_parallel():
    from torch.distributed.tensor import init_device_mesh, parallel

    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(8, 24), nn.GELU(), nn.Linear(24, 8), nn.Tanh())
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    sharded = parallel.parallelize_module(copy.deepcopy(whole), init_device_mesh("cpu", (2,)), plan)
    compiled, x = Compiled(sharded), torch.randn(5, 8, requires_grad=True)
    y, (grad_x, *grads) = results_and_gradients(compiled, [x], sharded.parameters())
    actual = y, (grad_x, *(grad.full_tensor() for grad in grads))
    assert_same(actual, results_and_gradients(whole, [x], whole.parameters()))
    compiled.assert_matmuls_lowered()
    assert "_c10d_functional.all_reduce" in compiled.uncompiled


if __name__ == "__main__":
    rank, rendezvous = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{rendezvous}", world_size=2, rank=int(rank))
    check_data_parallel()
    check_tensor_parallel()
    dist.barrier()
    dist.destroy_process_group()
