"""Takes a graph of Dynamo's through AOTAutograd."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node

from mublaslt_mlir.frontends.pytorch.attention.recomputation import recompute_scores
from mublaslt_mlir.frontends.pytorch.graph.activations import recompute_activations
from mublaslt_mlir.frontends.pytorch.graph.joint import backward_nodes
from mublaslt_mlir.frontends.pytorch.graph.log_probabilities import recompute_log_probabilities
from mublaslt_mlir.frontends.pytorch.graph.nodes import tensors_of
from mublaslt_mlir.frontends.pytorch.graph.one_hot import select_in_place_of_scatters
from mublaslt_mlir.frontends.pytorch.tracing.decompositions import decompositions
from mublaslt_mlir.frontends.pytorch.tracing.fused_ops import expand_fused_ops

from .graph_compiler import GraphCompiler
from .options import Options
from .untraced import unwatched


def compile_with_autograd(
    module: GraphModule, example_inputs: Sequence[Any], options: Options
) -> Callable[..., Any]:
    def compile_graph(
        options: Options, graph: GraphModule, _: Sequence[Any], *, inference: bool = False
    ) -> Any:
        frozen = _weights(graph) if inference and options.frozen else ()
        return make_boxed_func(unwatched(GraphCompiler(graph, options, frozen).run()))

    backend = aot_autograd(
        fw_compiler=functools.partial(compile_graph, options.for_training(backward=False)),
        bw_compiler=functools.partial(compile_graph, options.for_training(backward=True)),
        inference_compiler=functools.partial(compile_graph, options, inference=True),
        partition_fn=_partition,
        decompositions=decompositions(),
        # In training, the backward pass may need an old value. AOTAutograd then does the writing.
        keep_inference_input_mutations=not _may_need_gradients(module, example_inputs),
    )
    expand_fused_ops(module, strict=options.numerics == "strict")
    compiled: Callable[..., Any] = backend(module, example_inputs)
    return compiled


def _partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """The forward pass keeps neither attention's scores nor a loss's log-probabilities."""
    backward = backward_nodes(joint.graph, kwargs["num_fwd_outputs"])
    select_in_place_of_scatters(joint.graph, backward)
    recompute_log_probabilities(joint.graph, backward)
    recompute_activations(joint.graph, backward)
    recompute_scores(joint.graph, backward)
    joint.recompile()
    return default_partition(joint, *args, **kwargs)


def _may_need_gradients(module: GraphModule, inputs: Sequence[Any]) -> bool:
    switches = module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    is_enabled = torch.is_grad_enabled() or any(node.args[0] for node in switches)
    return is_enabled and any(getattr(each, "requires_grad", False) for each in inputs)


def _weights(module: GraphModule) -> set[Node]:
    """The placeholders of the matrices among the parameters and buffers that it only reads."""
    metadata = torch._guards.TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    if metadata is None or len(inputs) != len(metadata.input_info):
        return set()
    return {
        inputs[index]
        for index in metadata.static_input_indices
        if not metadata.input_info[index].mutates_data
        and any(tensor.ndim > 1 for tensor in tensors_of(inputs[index]))
    }
