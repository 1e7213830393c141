"""A model's parameters, buffers and constants: as arguments, as NumPy arrays and in a file."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec
from torch.fx import Node

from mublaslt_dialect.errors import Error
from mublaslt_mlir.extras import require, torch_extra
from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError
from mublaslt_mlir.frontends.pytorch.graph.constants import fold_constants
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, traced_value
from mublaslt_mlir.value_types import ELEMENT_TYPES

_KINDS = InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR
_ELEMENTS = {getattr(torch, element.dtype_name, None): element for element in ELEMENT_TYPES}


def gather_weights(
    program: ExportedProgram, placeholders: Mapping[Node, InputSpec], updated: Collection[Node]
) -> dict[Node, tuple[str, torch.Tensor]]:
    """The name and the tensor of each weight. The graph then reads tied ones through one node."""
    stored = {**program.constants, **program.state_dict}
    found: dict[Node, tuple[str, torch.Tensor]] = {}
    owners: dict[object, Node] = {}
    for node, spec in placeholders.items():
        if spec.kind not in _KINDS or not (node.users or node in updated):
            continue
        tensor = stored[spec.target or ""]
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta:
            raise UnsupportedError(f"its weight {spec.target} is no plain tensor with data")
        if _is_literal(node, spec) and not tensor.ndim and node not in updated:
            _inline(node, tensor)
            continue
        if node not in updated and (owner := owners.setdefault(place_of(tensor), node)) is not node:
            node.replace_all_uses_with(owner)
        else:
            found[node] = str(spec.target), tensor
    _refuse_shared_state(found, updated)
    fold_constants(program.graph_module)
    for node in program.graph.find_nodes(op="get_attr"):
        if isinstance(traced_value(node), torch.Tensor):
            found[node] = node.target, getattr(program.graph_module, node.target)
    return _with_plain_names(found)


def place_of(tensor: torch.Tensor) -> object:
    """It is equal for tensors that are the same view of the same memory."""
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _is_literal(node: Node, spec: InputSpec) -> bool:
    """Whether the model's code spells it out. Any other constant may be written to later."""
    is_nameless = spec.kind is InputKind.CONSTANT_TENSOR and "lifted_tensor_" in str(spec.target)
    copies = "clone.default", "lift_fresh_copy.default"
    return is_nameless and all(aten_name(user) in copies for user in node.users)


def _inline(node: Node, constant: torch.Tensor) -> None:
    """`torch.tensor(0.5)` in the model's code becomes a constant that an epilogue can absorb."""
    graph = node.graph
    with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
        scalar = graph.call_function(torch.ops.aten.scalar_tensor.default, (constant.item(),))
    scalar.kwargs = {"dtype": constant.dtype, "device": constant.device}
    node.replace_all_uses_with(scalar, propagate_meta=True)


def _refuse_shared_state(
    weights: Mapping[Node, tuple[str, torch.Tensor]], updated: Collection[Node]
) -> None:
    """The functional graph would not let one see what is written to the other."""
    memory = {node: tensor.untyped_storage().data_ptr() for node, (_, tensor) in weights.items()}
    for node in filter(memory.__contains__, updated):
        for other in memory:
            if other is not node and memory[other] == memory[node]:
                names = weights[node][0], weights[other][0]
                raise UnsupportedError(
                    "it writes to {}, which shares memory with {}".format(*names)
                )


def _with_plain_names(
    weights: Mapping[Node, tuple[str, torch.Tensor]],
) -> dict[Node, tuple[str, torch.Tensor]]:
    """Names that need no escape in C or in JSON."""
    named, taken = {}, {"__metadata__"}
    for node, (name, tensor) in weights.items():
        plain = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
        while plain in taken:
            plain += "_"
        taken.add(plain)
        named[node] = plain, tensor
    return named


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """It shares the memory of a tensor on the CPU."""
    tensor, element = tensor.detach().cpu(), _ELEMENTS.get(tensor.dtype)
    if element is None or element.is_builtin:
        return tensor.numpy(force=True)
    return tensor.view(getattr(torch, f"int{element.bits}")).numpy().view(element.dtype)


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(np.dtype(f"i{array.itemsize}")))
    return bits.view(getattr(torch, array.dtype.name))


def save_weights(weights: Mapping[str, torch.Tensor], path: Path) -> None:
    """As safetensors, which holds each tensor in row-major order and refuses shared memory."""
    safetensors = require("safetensors", torch_extra())
    own, seen = {}, set()
    for name, weight in weights.items():
        tensor = weight.detach().cpu().contiguous()
        memory = tensor.untyped_storage().data_ptr()
        own[name] = tensor.clone() if memory in seen else tensor
        seen.add(memory)
    # The format keeps no order of its own.
    metadata = {"format": "pt", "arguments": ",".join(own)}
    path.touch()
    mode = path.stat().st_mode
    try:
        require("safetensors.torch", torch_extra()).save_file(own, path, metadata)
    except safetensors.SafetensorError as error:
        raise Error(f"cannot write the weights to {path.parent}: {error}") from None
    path.chmod(mode)  # The library leaves a file that only its owner can read.
