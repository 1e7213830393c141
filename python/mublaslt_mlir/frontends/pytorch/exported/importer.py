"""From an exported program to linalg, by the rules of the `torch.compile` backend."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.frontends.pytorch.emit.builder import RuntimeFloat, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import expand
from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError, size_of
from mublaslt_mlir.frontends.pytorch.emit.to_linalg import to_linalg
from mublaslt_mlir.frontends.pytorch.exported.builder import ModelBuilder
from mublaslt_mlir.frontends.pytorch.exported.constraints import Constraints
from mublaslt_mlir.frontends.pytorch.exported.decompositions import decomposed
from mublaslt_mlir.frontends.pytorch.exported.loading import load
from mublaslt_mlir.frontends.pytorch.exported.model import Leaf, Model
from mublaslt_mlir.frontends.pytorch.exported.ops import ops_to_write, refuse
from mublaslt_mlir.frontends.pytorch.exported.weights import gather_weights
from mublaslt_mlir.frontends.pytorch.graph import locations
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, tensors_of, traced_value
from mublaslt_mlir.frontends.pytorch.graph.state import mark_updates
from mublaslt_mlir.frontends.pytorch.graph.translate import Translation
from mublaslt_passes.ir.discardable import FROZEN

_UPDATES = {"BUFFER_MUTATION", "PARAMETER_MUTATION", "USER_INPUT_MUTATION"}
# Tracing changes PyTorch's tables of kernels for the whole process.
_tracing = threading.Lock()


def import_model(source: ExportedProgram | str | os.PathLike[str], numerics: str) -> Model:
    """Raises a `CompileError` that names the op, if one cannot be compiled."""
    with _tracing:
        program = source if isinstance(source, ExportedProgram) else load(Path(source))
        try:
            traced = decomposed(program, strict=numerics == "strict")
        except Exception as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise CompileError(f"PyTorch cannot trace the exported program: {reason}") from error
    try:
        return _Import(program, traced).run()
    except UnsupportedError as error:
        raise CompileError(f"cannot compile the exported program: {error}") from None


class _Import:
    def __init__(self, original: ExportedProgram, program: ExportedProgram) -> None:
        self._original, self._program = original, program
        self._builder = ModelBuilder()
        self._constraints = Constraints(self._builder)
        self._translation = Translation((), self._builder)
        placeholders = program.graph.find_nodes(op="placeholder")
        self._placeholders = dict(
            zip(placeholders, program.graph_signature.input_specs, strict=True)
        )

    def run(self) -> Model:
        inputs = self._declare_inputs()
        weights = gather_weights(self._program, self._placeholders, self._updated_nodes())
        mark_updates(self._program.graph, set(self._updated_nodes()))
        for node in ops_to_write(self._program.graph):
            self._write(node)
        self._builder.current = None
        outputs, results = self._outputs()
        updates = self._updates()
        if not results and not updates:
            raise UnsupportedError("it returns no tensor and writes to none")
        arguments = self._builder.arguments
        for index, node in enumerate(arguments):
            if node in weights and node not in updates:
                self._builder.mark(index, FROZEN)
        for result, node in enumerate(updates, len(results)):
            self._builder.tie(node, result)
        text = self._builder.finish([*results, *updates.values()])
        devices = [tensor.device for node in arguments for tensor in tensors_of(node)]
        return Model(
            to_linalg(text, [locations.as_mlir(site) for site in self._builder.sites]),
            inputs,
            outputs,
            dict(weights[node] for node in arguments if node in weights),
            [arguments.index(node) for node in updates],
            self._original.call_spec.in_spec,
            self._original.call_spec.out_spec,
            next((each for each in devices if each.type != "cpu"), torch.device("cpu")),
        )

    def _declare_inputs(self) -> list[Leaf]:
        nodes = [n for n, spec in self._placeholders.items() if spec.kind is InputKind.USER_INPUT]
        examples = tree_leaves(self._original.example_inputs)
        if len(examples) != len(nodes):
            examples = [None] * len(nodes)
        constraints, leaves = self._constraints, []
        for node, example in zip(nodes, examples, strict=True):
            traced, index = traced_value(node), len(self._builder.arguments)
            if isinstance(traced, torch.SymInt) and traced.node.expr.is_number:
                traced = int(traced)
            if not isinstance(traced, torch.Tensor | torch.SymInt):
                leaves.append(Leaf(node.name, None, traced))
                continue
            try:
                constraints.declare(node, node.name)
            except UnsupportedError as error:
                raise UnsupportedError(f"its input {node.name}: {error}") from None
            leaves.append(Leaf(node.name, index, example, isinstance(traced, torch.SymInt)))
        original = self._original
        constraints.check(original.range_constraints, getattr(original, "_guards_code", ()))
        return leaves

    def _write(self, node: Node) -> None:
        try:
            if aten_name(node) == "_assert_scalar.default":
                self._assert(node)
            else:
                self._constraints.check_squeeze(node)
                self._translation.write(node)
        except UnsupportedError as error:
            raise refuse({node: str(error)}) from None

    def _assert(self, node: Node) -> None:
        condition, message = node.args
        holds = traced_value(condition) if isinstance(condition, Node) else condition
        if isinstance(holds, torch.SymBool):
            self._builder.require(holds.node.expr, f"{locations.describe(node)}: {message}")

    def _returned(self, kinds: Iterable[str]) -> list[tuple[Any, Any]]:
        """What the graph returns, with its entry in the signature."""
        [output] = self._program.graph.find_nodes(op="output")
        pairs = zip(output.args[0], self._program.graph_signature.output_specs, strict=True)
        return [(each, spec) for each, spec in pairs if spec.kind.name in kinds]

    def _outputs(self) -> tuple[list[Leaf], list[Value]]:
        if self._returned({kind.name for kind in OutputKind} - _UPDATES - {"USER_OUTPUT"}):
            raise UnsupportedError("it returns gradients, or has an effect")
        leaves: list[Leaf] = []
        results: list[Value] = []
        for each, _ in self._returned({"USER_OUTPUT"}):
            traced = traced_value(each) if isinstance(each, Node) else each
            name = f"output {len(leaves)}"
            if not isinstance(traced, torch.Tensor | torch.SymInt | torch.SymFloat):
                if isinstance(traced, torch.SymBool):
                    raise UnsupportedError(f"its {name} is a condition on sizes")
                leaves.append(Leaf(name, None, traced))
                continue
            leaves.append(Leaf(name, len(results), is_number=not isinstance(traced, torch.Tensor)))
            results.append(self._result(each))
        return leaves, results

    def _result(self, node: Node) -> Value:
        traced = traced_value(node)
        if isinstance(traced, torch.SymInt):
            return self._builder.tensor(size_of(traced), torch.int64)
        if isinstance(traced, torch.SymFloat):
            return self._builder.tensor(RuntimeFloat(node), torch.float64)
        value: Value = self._translation.value(node)
        return value

    def _updated_nodes(self) -> list[Node]:
        owners = {
            (spec.kind is InputKind.USER_INPUT, spec.target or node.name): node
            for node, spec in self._placeholders.items()
        }
        updates = self._returned(_UPDATES)
        return [owners[s.kind is OutputKind.USER_INPUT_MUTATION, s.target] for _, s in updates]

    def _updates(self) -> dict[Node, Value]:
        """The new value of each placeholder that is written to, which becomes an argument."""
        pairs = zip(self._updated_nodes(), self._returned(_UPDATES), strict=True)
        updates = {}
        for node, (new, _) in pairs:
            # `ExportedProgram.module()` copies what the model assigns to a buffer into it.
            value, old = self._result(new), self._translation.value(node)
            updates[node] = expand(value.to(old.dtype), old.shape)
        return updates
