"""Generates text with a real checkpoint, in f32 and with int8 weights, beside eager.

A static cache is updated where it lies, so each token is one native call. It needs `transformers`.
"""

import argparse
import copy
import functools
import time

import torch
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="Explain what a matrix product is.")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--device", default="cpu")
parser.add_argument("--tokens", type=int, default=48)
flags = parser.parse_args()


class Int8Linear(nn.Module):
    """Keeps its weights in int8, with a scale for each output."""

    def __init__(self, linear):
        super().__init__()
        scale = linear.weight.detach().abs().amax(1).clamp(min=1e-12) / 127
        self.register_buffer("scale", scale)
        self.register_buffer("weight", (linear.weight / scale[:, None]).round().to(torch.int8))
        self.bias = linear.bias

    def forward(self, x):
        y = nn.functional.linear(x, self.weight.to(x.dtype)) * self.scale
        return y if self.bias is None else y + self.bias


def with_int8_weights(model):
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))
    return model


def compile_decoding(model, reports):
    """The prompt, whose length varies, is read once and stays with eager."""
    forward = model.forward
    step = torch.compile(forward, backend="mublaslt", options={"on_report": reports.append})

    def choose(input_ids, **others):
        return (step if input_ids.shape[1] == 1 else forward)(input_ids=input_ids, **others)

    model.forward = functools.wraps(forward)(choose)


def generate(model, prompt):
    """The new tokens, and how many came each second. The first run compiles."""
    settings = {"do_sample": False, "cache_implementation": "static", "disable_compile": True}
    for _ in range(2):
        start = time.perf_counter()
        output = model.generate(**prompt, max_new_tokens=flags.tokens, **settings)
        tokens = output[0, prompt["input_ids"].shape[1] :].tolist()
    return tokens, len(tokens) / (time.perf_counter() - start)


tokenizer = AutoTokenizer.from_pretrained(flags.model)
prompt = tokenizer.apply_chat_template(
    [{"role": "user", "content": flags.prompt}],
    add_generation_prompt=True,
    return_dict=True,
    return_tensors="pt",
).to(flags.device)
plain = AutoModelForCausalLM.from_pretrained(flags.model, dtype=torch.float32).to(flags.device)

for name, model in {"f32": plain, "int8 weights": with_int8_weights(plain)}.items():
    expected, eager_speed = generate(model, prompt)
    compile_decoding(model, reports := [])
    tokens, speed = generate(model, prompt)
    print(f"{name}: {tokenizer.decode(tokens, skip_special_tokens=True)}")
    print(f"  {speed:.1f} tokens a second; eager gives {eager_speed:.1f}")
    print(f"  regions in a step: {reports[-1].regions}; eager's tokens: {tokens == expected}")
