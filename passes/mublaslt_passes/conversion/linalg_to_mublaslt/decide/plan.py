"""What the decision produces: a plan for one call, or a refusal."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mlir import ir

from mublaslt_dialect.attributes import Emulation
from mublaslt_passes.ir.traversal import defining_op
from mublaslt_passes.target.numerics import Numerics
from mublaslt_passes.target.targets import FEATURES, Capabilities, Signature

from ..axes import Layout
from ..read.chain import Place
from ..read.expression import Node


class Policy(NamedTuple):
    """All that a decision depends on, beyond the program."""

    capabilities: Capabilities
    numerics: Numerics
    emulation: Emulation | None
    splits_int8: bool = False


class RefusalError(Exception):
    """Why something stays outside the call. `reason` is a key of `report.REMEDIES`."""

    def __init__(self, reason: str, detail: str = "", op: ir.Operation | None = None) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail, self.op = reason, detail, op


class Input(NamedTuple):
    """An array that holds `node` with the dimensions `layout`."""

    node: Node
    layout: Layout

    @property
    def producer(self) -> ir.Operation | None:
        """The op whose result `node` loads, if it loads one."""
        return None if self.node.value is None else defining_op(self.node.value)


class Output(NamedTuple):
    """A further result of the call, which replaces `value`, whose layout is `value_layout`."""

    type: str
    layout: Layout
    value: ir.Value
    value_layout: Layout


@dataclass
class Plan:
    """One `mublaslt.matmul`. Its dictionaries are keyed as `ops.matmul`'s arguments are."""

    policy: Policy
    signature: Signature
    end: Node
    """What the call computes; D holds it, in `d_layout`."""
    d_layout: Layout
    anchor: ir.Operation
    """The call goes before this op."""
    inputs: dict[str, Input] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    host_alpha: Node | None = None
    host_beta: Node | None = None
    activation: str | None = None
    bias_grad: str | None = None
    aux: Node | None = None
    """The pre-activation, if GELU's aux output supplies its other users."""
    stands_in: Node | None = None
    """The pre-activation, if its other users need only its sign, which ReLU's result shares."""
    mask_from: ir.Operation | None = None
    """The forward call whose ReLU mask this one reads."""
    signs: Input | None = None
    """Without such a call, the array from whose signs the mask is packed."""
    signs_pass_nan: bool = True
    outputs: dict[str, Output] = field(default_factory=dict)
    reductions: list[ir.Operation] = field(default_factory=list)
    """The ops that `outputs` replace."""
    late_factors: tuple[Node, ...] = ()
    late_addend: Node | None = None
    """What D has to be multiplied by, and then added to, after the call."""
    final_place: Place | None = None
    """A transpose of the result that D's layout takes in."""
    sunk: list[ir.Operation] = field(default_factory=list)
    """Ops that have to move after the call, since they need one of `outputs`."""
    absorbed: set[str] = field(default_factory=set)
    workarounds: list[str] = field(default_factory=list)

    def has(self, feature: str) -> bool:
        return self.policy.capabilities.has(feature, self.signature)

    def need(self, feature: str) -> None:
        if not self.has(feature):
            raise self.lack(FEATURES[feature])

    def lack(self, what: str) -> RefusalError:
        a, b, d = self.signature
        target = self.policy.capabilities.target
        return RefusalError("target_lacks", f"for {a} x {b} -> {d}, {target} lacks {what}")
