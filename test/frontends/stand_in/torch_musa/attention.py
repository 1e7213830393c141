"""As in torch_musa, attention is one of two opaque ops, and only the flash one has fake kernels."""

import os

import torch
from torch.nn.attention import SDPBackend

from torch_musa import _MUSAC

aten = torch.ops.aten
_library = torch.library.Library("aten", "FRAGMENT")
_NAME = "_scaled_dot_product_attention_{}_musa"
_OPTIONS = "Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, float? scale=None"


def _choice(query, key, value, attn_mask=None, *_options, **_keywords):
    takes_flash = (
        torch.backends.cuda.flash_sdp_enabled()
        and "mp_21" not in os.environ.get("MUSA_TEST_SDK", "")
        and query.dtype in (torch.float16, torch.bfloat16)
        and query.ndim in (3, 4)
        and max(query.size(-1), value.size(-1)) <= 128
        and not (attn_mask is not None and attn_mask.requires_grad)
    )
    return (SDPBackend.FLASH_ATTENTION if takes_flash else SDPBackend.MATH).value


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **keywords):
    is_flash = _choice(query, key, value, attn_mask) == SDPBackend.FLASH_ATTENTION.value
    op = getattr(aten, _NAME.format("flash" if is_flash else "math"))
    return op(query, key, value, attn_mask, dropout_p, is_causal, scale=keywords.get("scale"))[0]


def _reference(query, key, value, mask, is_causal, scale):
    """In f32 on the CPU. It returns the result and the weights."""
    key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scores = query @ key.mT * (query.size(-1) ** -0.5 if scale is None else scale)
    mask = torch.ones_like(scores, dtype=torch.bool).tril() if is_causal else mask
    if mask is not None:
        mask = mask.cpu()
        scores = (
            scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
        )
    weights = scores.softmax(-1)
    return weights @ value, weights


def _define(kind):
    name = _NAME.format(kind)
    operands = "Tensor query, Tensor key, Tensor value"
    _library.define(f"{name}({operands}, {_OPTIONS}) -> (Tensor, Tensor, Tensor)")
    _library.define(
        f"{name}_backward(Tensor grad_out, {operands}, {_OPTIONS}) -> (Tensor, Tensor, Tensor)"
    )

    def forward(query, key, value, mask=None, dropout=0.0, is_causal=False, *, scale=None):
        assert not dropout
        _MUSAC.calls[kind] += 1
        wide = (x.cpu().float() for x in (query, key, value))
        result, weights = _reference(*wide, mask, is_causal, scale)
        kept = weights.to(query.dtype) if kind == "math" else weights.sum(-1)
        results = result.to(query.dtype), kept, torch.empty(0, dtype=torch.bool)
        return tuple(x.to(query.device) for x in results)

    def backward(grad, query, key, value, mask=None, dropout=0.0, is_causal=False, *, scale=None):
        _MUSAC.calls[f"{kind} backward"] += 1
        wide = [x.cpu().float() for x in (query, key, value)]
        # A kernel runs below autograd, which this needs again.
        with torch._C._SetExcludeDispatchKeyGuard(
            torch._C.DispatchKey.AutogradFunctionality, False
        ):
            with torch.enable_grad():
                wide = [x.detach().requires_grad_() for x in wide]
                result, _ = _reference(*wide, mask, is_causal, scale)
            grads = torch.autograd.grad(result, wide, grad.detach().cpu().float())
        return tuple(x.contiguous().to(query.device, query.dtype) for x in grads)

    def keep(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(*inputs[:4])
        ctx.options, ctx.keywords = inputs[4:], keyword_only_inputs

    def differentiate(ctx, grad, *_):
        op = getattr(aten, f"{name}_backward")
        return *op(grad, *ctx.saved_tensors, *ctx.options, **ctx.keywords), None, None, None

    _library.impl(name, forward, "PrivateUse1")
    _library.impl(f"{name}_backward", backward, "PrivateUse1")
    torch.library.register_autograd(
        f"aten::{name}", differentiate, setup_context=keep, lib=_library
    )


def _fake_flash(query, key, value, *_options, **_keywords):
    rows = query.shape[:-1]
    return (
        query.new_empty(*rows, value.size(-1)),
        query.new_empty(rows, dtype=torch.float32),
        query.new_empty(0, dtype=torch.bool),
    )


def _fake_flash_backward(grad, query, key, value, *_options, **_keywords):
    return tuple(x.new_empty(x.shape) for x in (query, key, value))


_define("flash")
_define("math")
_library.impl(_NAME.format("flash"), _fake_flash, "Meta")
_library.impl(_NAME.format("flash") + "_backward", _fake_flash_backward, "Meta")
_library.impl("_fused_sdp_choice", _choice, "PrivateUse1")
for _key in ("AutogradPrivateUse1", "PrivateUse1"):
    _library.impl("scaled_dot_product_attention", _attention, _key)
