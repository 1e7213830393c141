"""Notes the products that run outside every graph, as those of nn.LSTM do."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from mublaslt_mlir.frontends.pytorch.graph.flops import flops_of
from mublaslt_mlir.frontends.pytorch.graph.locations import describe_stack
from mublaslt_mlir.frontends.pytorch.graph.nodes import op_name

from ..explanation import UncompiledOp

_watches: list[_Watch] = []


class _Watch(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.products: list[UncompiledOp] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        flops = flops_of(func, args, kwargs or {}, result)
        if flops.count:
            place = describe_stack(traceback.extract_stack())
            reason = "Dynamo did not trace it"
            self.products.append(
                UncompiledOp(op_name(func), place, reason, flops.count, flops.exact)
            )
        return result


@contextmanager
def untraced_products() -> Iterator[list[UncompiledOp]]:
    """Yields a list that grows as they run. Graphs must be compiled inside, to be told apart."""
    watch = _Watch()
    _watches.append(watch)
    try:
        # A Dynamo that cannot be told to ignore the mode would compile nothing under it.
        with watch if hasattr(TorchDispatchMode, "ignore_compile_internals") else nullcontext():
            yield watch.products
    finally:
        _watches.remove(watch)


def unwatched(graph: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps a graph's ops, which have their own report, from being noted as well."""

    def run(*arguments: Any) -> Any:
        with _disable_current_modes():
            return graph(*arguments)

    return run if _watches else graph
