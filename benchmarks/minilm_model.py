"""all-MiniLM-L6-v2, its inputs, and its export to linalg with the weights as arguments."""

from __future__ import annotations

from typing import Any

import torch
import transformers

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 128


def load(target: str, device: str, attention: str = "sdpa") -> Any:
    """The real weights in f32 for the host; for a GPU, random ones of the same sizes in bf16."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    bert: Any = transformers.BertModel
    if target == "host":
        model = bert.from_pretrained(
            CHECKPOINT, add_pooling_layer=False, attn_implementation=attention
        )
    else:
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        config = bert.config_class(**sizes, num_attention_heads=12, attn_implementation=attention)
        torch.manual_seed(0)
        model = bert(config, add_pooling_layer=False).bfloat16()
    return model.to(device).eval().requires_grad_(False)


def inputs(batch: int, device: str) -> tuple[Any, Any]:
    """Token ids, and a mask with some padding at the end of each row."""
    generator = torch.Generator().manual_seed(0)
    ids = torch.randint(1000, 30000, (batch, TOKENS), generator=generator)
    lengths = torch.randint(100, TOKENS, (batch, 1), generator=generator)
    return ids.to(device), (torch.arange(TOKENS) < lengths).long().to(device)


def weights(model: Any) -> dict[str, Any]:
    return dict(sorted(model.named_parameters()))


def export(target: str, batch: int) -> str:
    """Needs torch-mlir, but no GPU."""
    from torch_mlir import fx

    # torch-mlir spells fused attention in f32 whatever the model's type, and this form in bf16.
    model = load(target, "cpu", attention="eager")
    named = weights(model)

    class Stateless(torch.nn.Module):
        def forward(self, ids: Any, mask: Any, *values: Any) -> Any:
            given = dict(zip(named, values, strict=True))
            return torch.func.functional_call(model, given, (ids, mask)).last_hidden_state

    arguments = (*inputs(batch, "cpu"), *(weight.detach() for weight in named.values()))
    return str(fx.export_and_import(Stateless(), *arguments, output_type="linalg-on-tensors"))
