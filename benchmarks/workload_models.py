"""Thirteen models that people compile, each at a size for a GPU and at one for a few CPU cores.

Their weights are random, so nothing is downloaded.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 32000


@dataclass(frozen=True)
class Workload:
    model: nn.Module
    """It returns one tensor, which in training is the loss."""
    inputs: tuple[Tensor, ...]
    trains: bool = False
    has_few_rows: bool = False


WORKLOADS: dict[str, Callable[[bool], Workload]] = {}
"""Each takes whether to build the small size."""


def workload(build: Callable[[bool], Workload]) -> Callable[[bool], Workload]:
    WORKLOADS[build.__name__] = build
    return build


@dataclass(frozen=True)
class LlamaSizes:
    width: int
    heads: int
    key_heads: int
    hidden: int

    @staticmethod
    def of(small: bool) -> LlamaSizes:
        return LlamaSizes(576, 9, 3, 1536) if small else LlamaSizes(2048, 32, 8, 8192)

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    def config(self, **changes: int) -> dict[str, int]:
        return {
            "hidden_size": self.width,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "intermediate_size": self.hidden,
            "num_hidden_layers": 4,
            "vocab_size": VOCABULARY,
            "max_position_embeddings": 32768,
            **changes,
        }


class FirstOutput(nn.Module):
    """Passes its inputs to a model of `transformers` by name, and keeps the first output."""

    def __init__(self, model: nn.Module, *names: str, **settings: Any) -> None:
        super().__init__()
        self.model, self.names, self.settings = model, names, settings

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.settings)[0]


class GatedMlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        normal = self.norm(x)
        return x + self.down(functional.silu(self.gate(normal)) * self.up(normal))


class CachedAttention(nn.Module):
    """Writes one token's key and value into a static cache, and attends to the cache."""

    def __init__(self, sizes: LlamaSizes, batch: int, length: int) -> None:
        super().__init__()
        self.head_width, self.norm = sizes.head_width, nn.RMSNorm(sizes.width)
        shared_width = sizes.key_heads * sizes.head_width
        self.query, self.key, self.value, self.out = (
            nn.Linear(sizes.width, columns, bias=False)
            for columns in (sizes.width, shared_width, shared_width, sizes.width)
        )
        cache = batch, sizes.key_heads, length, sizes.head_width
        self.keys, self.values = nn.Buffer(torch.randn(cache)), nn.Buffer(torch.randn(cache))

    def forward(self, x: Tensor, position: Tensor, angles: Tensor, mask: Tensor) -> Tensor:
        normal = self.norm(x)
        query, key, value = (
            project(normal).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        self.keys[:, :, position] = rotated(key, angles)
        self.values[:, :, position] = value
        mixed = functional.scaled_dot_product_attention(
            rotated(query, angles), self.keys, self.values, mask, enable_gqa=True
        )
        return x + self.out(mixed.transpose(1, 2).flatten(2))


def rotated(heads: Tensor, angles: Tensor) -> Tensor:
    half = heads.size(-1) // 2
    turned = torch.cat([-heads[..., half:], heads[..., :half]], -1)
    return heads * angles.cos() + turned * angles.sin()


class DecodingStep(nn.Module):
    LAYERS = 8

    def __init__(self, sizes: LlamaSizes, batch: int, length: int) -> None:
        super().__init__()
        layers = range(self.LAYERS)
        self.embed = nn.Embedding(VOCABULARY, sizes.width)
        self.angles = nn.Buffer(torch.rand(length, sizes.head_width))
        self.attentions = nn.ModuleList(CachedAttention(sizes, batch, length) for _ in layers)
        self.mlps = nn.ModuleList(GatedMlp(sizes.width, sizes.hidden) for _ in layers)
        self.norm = nn.RMSNorm(sizes.width)
        self.head = nn.Linear(sizes.width, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        visible = torch.arange(len(self.angles), device=tokens.device) <= position[:, None]
        x, angles = self.embed(tokens), self.angles[position]
        for attention, mlp in zip(self.attentions, self.mlps, strict=True):
            x = mlp(attention(x, position, angles, visible))
        return self.head(self.norm(x))


class Int8Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8))
        self.scales = nn.Buffer(torch.rand(outputs) / 1000)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.to(x.dtype)) * self.scales


class CausalAttention(nn.Module):
    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def untrained(kind: str, auto: Any = transformers.AutoModel, **config: Any) -> Any:
    return auto.from_config(transformers.AutoConfig.for_model(kind, **config))


def random_tokens(batch: int, length: int) -> Tensor:
    return torch.randint(5, 1000, (batch, length))


def prefill(kind: str, length: int, config: dict[str, int]) -> Workload:
    model = FirstOutput(untrained(kind, **config), "input_ids", use_cache=False)
    return Workload(model, (random_tokens(1, length),))


def decoding(small: bool, batch: int) -> Workload:
    model = DecodingStep(LlamaSizes.of(small), batch, 1024 if small else 2048)
    return Workload(model, (random_tokens(batch, 1), torch.tensor([900])), has_few_rows=True)


def on_images(model: nn.Module, batch: int) -> Workload:
    return Workload(FirstOutput(model, "pixel_values"), (torch.randn(batch, 3, 224, 224),))


@workload
def bert_padded(small: bool) -> Workload:
    batch, length = (2, 384) if small else (32, 512)
    lengths = torch.linspace(length // 2, length, batch)
    mask = (torch.arange(length) < lengths[:, None]).long()
    model = FirstOutput(untrained("bert", num_hidden_layers=4), "input_ids", "attention_mask")
    return Workload(model, (random_tokens(batch, length), mask))


@workload
def llama_prefill(small: bool) -> Workload:
    return prefill("llama", 512 if small else 2048, LlamaSizes.of(small).config())


@workload
def llama_long(small: bool) -> Workload:
    return prefill("llama", 2048 if small else 8192, LlamaSizes.of(small).config())


@workload
def llama_decode(small: bool) -> Workload:
    return decoding(small, batch=1)


@workload
def llama_decode_batch(small: bool) -> Workload:
    return decoding(small, batch=4 if small else 16)


@workload
def gpt2_training(small: bool) -> Workload:
    config = {"n_layer": 4} | dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    config |= {"n_embd": 256, "n_head": 4, "vocab_size": 8000} if small else {}
    gpt2 = untrained("gpt2", transformers.AutoModelForCausalLM, **config)
    tokens = random_tokens(2, 512) if small else random_tokens(8, 1024)
    model = FirstOutput(gpt2, "input_ids", "labels", use_cache=False)
    return Workload(model, (tokens, tokens.clone()), trains=True)


@workload
def vit(small: bool) -> Workload:
    return on_images(untrained("vit", num_hidden_layers=4), batch=2 if small else 64)


@workload
def whisper_encoder(small: bool) -> Workload:
    batch, width, heads = (1, 384, 6) if small else (8, 768, 12)
    whisper = untrained(
        "whisper",
        d_model=width,
        encoder_ffn_dim=4 * width,
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        encoder_layers=4,
        decoder_layers=1,
    )
    return Workload(FirstOutput(whisper.encoder, "input_features"), (torch.randn(batch, 80, 3000),))


@workload
def resnet(small: bool) -> Workload:
    return on_images(untrained("resnet", depths=[1, 2, 2, 1]), batch=1 if small else 64)


@workload
def mixtral(small: bool) -> Workload:
    length, hidden = (128, 512) if small else (1024, 2048)
    experts = {"num_local_experts": 8, "intermediate_size": hidden}
    return prefill("mixtral", length, LlamaSizes.of(small).config(num_hidden_layers=2, **experts))


@workload
def swiglu(small: bool) -> Workload:
    rows, width = (256, 576) if small else (4096, 2048)
    return Workload(GatedMlp(width, 4 * width), (torch.randn(rows, width),))


@workload
def int8_weights(small: bool) -> Workload:
    width = 1024 if small else 4096
    shapes = [(width, 4 * width), (4 * width, width)] * 4
    model = nn.Sequential(*(Int8Linear(*shape) for shape in shapes))
    return Workload(model, (torch.randn(1, width),), has_few_rows=True)


@workload
def attention(small: bool) -> Workload:
    shape = (1, 8, 2048, 64) if small else (4, 16, 4096, 128)
    return Workload(CausalAttention(), tuple(torch.randn(shape) for _ in range(3)))
