"""`explain`: the report on a PyTorch model or a JAX function."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from mublaslt_mlir.extras import require_torch

from .explanation import Explanation
from .jax_jit import Jitted, jit
from .torch_backend import backend


def explain(
    model: Callable[..., Any],
    /,
    *inputs: Any,
    options: Mapping[str, Any] | None = None,
    **keyword_inputs: Any,
) -> Explanation:
    """Compiles `model` for these inputs, and says what was fused, what was not, and why.

    A PyTorch model is run once, and `options` are those of `torch.compile`. As with
    `torch._dynamo.explain`, models that were compiled before will compile again.
    For a JAX function `options` are the keywords of `jit`.
    """
    if isinstance(model, Jitted) or _holds_jax_arrays((inputs, keyword_inputs)):
        function = model.function if isinstance(model, Jitted) else model
        settings = model.settings if isinstance(model, Jitted) else {}
        jitted = jit(function, **{**settings, **(options or {})})
        return jitted._prepare(inputs, keyword_inputs)[0].explanation
    torch = require_torch()
    from .pytorch.untraced import untraced_products

    parts: list[Explanation] = []
    settings = {**(options or {}), "on_report": parts.append}
    # Dynamo would skip a graph that it has compiled, and count ours against its recompile limit.
    torch.compiler.reset()
    try:
        # A result of `torch.compile` is unwrapped, since its own backend would take precedence.
        original = getattr(model, "_orig_mod", model)
        compiled = torch.compile(original, backend=backend, options=settings)
        with untraced_products() as untraced:
            compiled(*inputs, **keyword_inputs)
    finally:
        torch.compiler.reset()
    outside = Explanation(uncompiled=untraced, total_flops=sum(op.flops for op in untraced))
    return Explanation.join([*parts, outside])


def _holds_jax_arrays(inputs: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(x, jax.Array) for x in jax.tree.leaves(inputs))
