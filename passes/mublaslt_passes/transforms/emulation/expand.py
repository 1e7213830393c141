"""The pass that picks who emulates a product, and spells out the compiler's way."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mlir import ir

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.builder.control import Branch, choose, shared_empty
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array
from mublaslt_passes.ir.traversal import matmuls_in
from mublaslt_passes.module_pass import TargetPass
from mublaslt_passes.report.amendments import Amendment, amend, records_of
from mublaslt_passes.target import needs
from mublaslt_passes.target.decomposition.formula import Decomposition
from mublaslt_passes.target.decomposition.product import Route
from mublaslt_passes.target.targets import Capabilities, Signature
from mublaslt_passes.transforms.emulation import bf16_slices, cost, fixed_point

_BF16, _F32 = Signature("bf16", "bf16", "f32"), Signature("f32", "f32", "f32")
# For each type that can be emulated, the products that can do it, the best first.
_NARROW = {
    "f32": (_BF16,),
    "f64": (Signature("i8", "i8", "i32"), _BF16, Signature("f16", "f16", "f32"), _F32),
}
_WIDE_RANGE = (_BF16, _F32)
_LEAST_LIBRARY_GAIN = 1.1


class ExpandEmulation(TargetPass):
    """Expands `#mublaslt.emulation` into kernels around narrow products.

    It leaves an op to the library where that has the emulation and gains by it.
    """

    name = "mublaslt-expand-emulation"

    def run(self, module: ir.Operation) -> None:
        capabilities = self.capabilities()
        amendments = []
        for op in matmuls_in(module):
            if "emulation" in op.attributes:
                with op.location:
                    amendments += _expand_if_it_serves(op, capabilities)
        amend(module, amendments)


def _expand_if_it_serves(op: MatmulOp, capabilities: Capabilities) -> list[Amendment]:
    emulation, signature = op.emulation, needs.signature_of(op)
    route = _first_route(op, _NARROW.get(signature.a, ()), capabilities)
    estimator = _first_route(op, _WIDE_RANGE, capabilities)
    if emulation is None or route is None or estimator is None or not _has_plain_operands(op):
        return []
    saving = None
    if signature not in capabilities.signatures or emulation.strategy == "eager":
        if _library_serves(emulation, signature, capabilities):
            return []
    else:
        slices = bf16_slices.SLICES if signature.a == "f32" else fixed_point.least_slices(emulation)
        saving = cost.saving(capabilities.speeds, signature.a, route.signature.a, slices)
        sizes = [*shape_of(op.d, op.permute_d), needs.static_k(op)]
        if saving is None or (None not in sizes and saving.of(*sizes) <= 0):
            return []
    del op.attributes["emulation"]
    records = records_of(op)
    with ir.InsertionPoint(op):
        kept = _Expansion(op, capabilities, emulation, route, estimator, saving).run().kept
    note = f"emulated by the compiler, with products of {needs.describe(route.signature)}"
    return [Amendment(records, note, "emulated", kept or frozenset(), tuple(route.signature))]


def _has_plain_operands(op: MatmulOp) -> bool:
    modes = {op.scale_a_mode, op.scale_b_mode}
    same_type = needs.element_of(op.a) == needs.element_of(op.b)
    return same_type and op.scale_d_out is None and modes <= {"scalar", "vector"}


def _first_route(
    op: MatmulOp, signatures: Iterable[Signature], capabilities: Capabilities
) -> Route | None:
    """Only int8 has size rules that `Slices` meets by padding; the others must have none."""
    wanted = {"batch"} if needs.is_batched(op) else set()
    for signature in signatures:
        support = capabilities.signatures.get(signature)
        if support is None or (
            signature.a != "i8" and (support.multiple > 1 or support.k_innermost)
        ):
            continue
        if wanted <= support.features:
            return Route(signature, support)
    return None


def _library_serves(emulation: Emulation, signature: Signature, capabilities: Capabilities) -> bool:
    speeds = capabilities.speeds
    gains_nothing = speeds.get(emulation.kind, math.inf) < _LEAST_LIBRARY_GAIN * speeds.get(
        signature.a, 0
    )
    return capabilities.has("emulation", signature) and not gains_nothing


class _Expansion(Decomposition):
    """The op's formula around a product that is emulated where the data allows, else native."""

    def __init__(
        self,
        op: MatmulOp,
        capabilities: Capabilities,
        emulation: Emulation,
        narrow: Route,
        estimator: Route,
        saving: cost.Saving | None,
    ) -> None:
        super().__init__(op, capabilities)
        self.emulation, self.saving = emulation, saving
        self.narrow, self.estimator = narrow, estimator
        for name in "ab":
            self.operands.matrix(name)  # Measures K outside every branch.
        self.out = shared_empty(self.code, self.work, self.axes)
        self.bits = literal(-1)

    def product(self) -> tuple[Array, bool]:
        emulate = self._in_bf16 if self.emulation.kind == "bf16x9" else self._in_fixed_point
        if self.saving is None:
            product, self.bits = emulate()
        else:
            saved = self.saving.of(*(self.code.size(x).to("f64") for x in (*self.axes, "k")))
            product, self.bits = self._or_native(saved.compare("ogt", 0), emulate)
        return product, False

    def mantissa_bits(self) -> Scalar:
        return self.bits.to("i32")

    def _or_native(self, condition: Scalar, emulated: Branch) -> tuple[Array, Scalar]:
        def native() -> tuple[Array, Scalar]:
            return self.native_product(self.out), self.bits

        return choose(self.code, condition, self.out, emulated, native)

    def _in_bf16(self) -> tuple[Array, Scalar]:
        def emulated() -> tuple[Array, Scalar]:
            return bf16_slices.multiply(self.code, self.operands, self.narrow, self.out), self.bits

        return self._or_native(bf16_slices.is_safe(self.code, self.operands), emulated)

    def _in_fixed_point(self) -> tuple[Array, Scalar]:
        scheme = fixed_point.FixedPoint(self.code, self.operands, self.emulation)
        bits = scheme.needed_bits(self.estimator)
        return self._or_native(
            bits.compare("ule", fixed_point.bit_limit(self.emulation)),
            lambda: (scheme.multiply(self.narrow, fixed_point.slices_for(bits), self.out), bits),
        )
