"""The entry point behind `torch.compile(model, backend="mublaslt")`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mublaslt_mlir.extras import require_torch

if TYPE_CHECKING:
    from torch.fx import GraphModule

# `torch.compile` imports this module before it traces anything.
if "torch_musa" in sys.modules:
    from . import musa_fakes

    musa_fakes.register()


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles one graph of Dynamo's. `options` and `mode` are those of `torch.compile`."""
    require_torch()
    from .pytorch.autograd import compile_with_autograd
    from .pytorch.options import Options

    return compile_with_autograd(graph, example_inputs, Options.read(options, mode))
