"""Spells out the op's formula in linalg, around a product that the target has."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, cast

from mlir import ir

from mublaslt_dialect.definitions import BACKWARD, GATED, ROWS
from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet, matmul
from mublaslt_passes.ir.traversal import describe_location
from mublaslt_passes.target import needs
from mublaslt_passes.target.activations import Gate
from mublaslt_passes.target.decomposition import runs
from mublaslt_passes.target.decomposition.operands import MATRICES, Operands
from mublaslt_passes.target.decomposition.product import Route, choose_route, layouts
from mublaslt_passes.target.targets import Capabilities

# With only these, the bias and the activation can stay in a call with a wider result.
_SIMPLE_OPERANDS = {"a", "b", "d", "bias", "scale_d", "amax_d"}


class Outcome(NamedTuple):
    how: str
    """How the op is computed now."""
    kept: frozenset[str] | None
    """Which of the report's names the remaining call absorbs. None if there is no call."""
    types: tuple[str, ...] = ()
    """Those of that call."""


def decompose(op: MatmulOp, capabilities: Capabilities) -> Outcome:
    """Replaces `op`."""
    obstacle = ""
    if op.scale_d_out is not None:
        obstacle = "only the library can pick the scales for scale_d_out; pass them as scale_d"
    if any(re.search(r"[<x]si\d", str(value.type)) for value in op.named_operands.values()):
        obstacle = "linalg cannot compute on signed types; use signless ones, such as i8"
    if obstacle:
        lacking = ", ".join(needs.gaps(op, capabilities))
        place = describe_location(op.location)
        raise CompileError(f"{place}: {capabilities.target} lacks {lacking}, and {obstacle}")
    with ir.InsertionPoint(op):
        return Decomposition(op, capabilities).run()


class Decomposition:
    def __init__(self, op: MatmulOp, capabilities: Capabilities) -> None:
        self.op, self.epilogue = op, op.epilogue
        self.code = Snippet(op.named_operands)
        self.operands = Operands(op, self.code)
        self.axes = (*self.operands.batch, "m", "n")
        signature = needs.signature_of(op)
        precise = "f64" if "f64" in signature.a else "f32"
        self.work = f"complex<{precise}>" if "complex" in signature.a else precise
        self.sum_type = "i32" if signature.a == "i8" else self.work
        scaled = any(name.startswith(("scale", "amax")) for name in op.named_operands)
        if signature.d == "i32" and not scaled and self.epilogue.activation not in GATED:
            self.work = "i32"
        a, b = (
            self.work if self.operands.has_block_scale(f"scale_{name}") else element
            for name, element in (("a", signature.a), ("b", signature.b))
        )
        self.route = choose_route(op, a, b, self.sum_type, capabilities)

    def run(self) -> Outcome:
        product, fused = self.product()
        d, kept = self.operands.d, self._kept(self.route, fused) if self.route else None
        is_bare = len(self.op.named_operands) == 3 and not self._has_steps()
        is_like_d = (product.value.type, product.axes) == (d.value.type, d.axes)
        is_final = is_bare and is_like_d and self.code.on_tensors
        self.code.replace(self.op, [product] if is_final else self._outputs(product, fused))
        if self.route is None:
            return Outcome("computed by a generated kernel", None)
        signature, outside = needs.describe(self.route.signature), "a cast" if fused else "the rest"
        split = " in runs of K that sum exactly" * self.route.in_runs
        how = f"computed as {signature}{split}, with {outside} outside the call"
        return Outcome(how, kept, tuple(self.route.signature))

    def _kept(self, route: Route, fused: bool) -> frozenset[str]:
        a, b, d = self.operands.matrix("a"), self.operands.matrix("b"), self.operands.d
        holds = {
            "transpose_a": a.axes[-1] == "k" or not route.support.k_innermost,
            "transpose_b": b.axes[-1] == "k" or not route.support.k_innermost,
            "cast_a": a.element == route.signature.a,
            "cast_b": b.element == route.signature.b,
            "cast_d": d.element == route.signature.d,
            "permute_d": tuple(d.axes) == self.axes,
        } | dict.fromkeys(("alpha", "bias", self.epilogue.activation or ""), fused)
        return frozenset(name for name in holds if holds[name])

    def product(self) -> tuple[Array, bool]:
        """The product, and whether alpha and the epilogue are in it."""
        if self.route is not None and self.route.in_runs:
            return self._product_in_runs(self.route), False
        if self.route is not None and self._epilogue_fits(self.route):
            return self._library_product(self.route, fused=True), True
        return self.native_product(), False

    def native_product(self, out: Array | None = None) -> Array:
        """The bare product, in `out` if that is given."""
        product = (
            self._library_product(self.route, False, out) if self.route else self._loop_product()
        )
        if out is None or (self.route and out.element == self.route.signature.d):
            return product
        return self.code.compute(out, lambda loop: loop.read(product))

    def mantissa_bits(self) -> Scalar:
        return literal(-1, "i32")

    def _has_steps(self) -> bool:
        return bool(self.epilogue) or self.op.alpha is not None or self.op.fill_mode != "full"

    def _outputs(self, product: Array, fused: bool) -> list[Array]:
        code, operands, x = self.code, self.operands, product
        if not fused:
            x = code.map(self.work, self.axes, lambda loop: self._pre_activation(loop, product))
        activates = self.epilogue.activation and not fused
        y = code.map(self.work, self.axes, lambda loop: self._act(loop, x)) if activates else x
        writers: dict[str, Callable[[], Array]] = {
            "d": lambda: code.generic(operands.d, lambda loop, old: self._d(loop, y, old)),
            "aux": lambda: self._aux(x),
            "bias_grad": lambda: self._bias_grad(y),
            "amax_d": lambda: self._amax("amax_d", y),
            "amax_aux": lambda: self._amax("amax_aux", x),
            "mantissa_bits": self._kept_bits,
        }
        return [write() for name, write in writers.items() if name in self.operands]

    def _kept_bits(self) -> Array:
        out = self.operands.output("mantissa_bits")
        return self.code.compute(out, lambda _: self.mantissa_bits())

    def _epilogue_fits(self, route: Route) -> bool:
        if set(self.op.named_operands) - _SIMPLE_OPERANDS or route.signature.d != self.work:
            return False
        wanted = {"bias" * self.epilogue.bias, self.epilogue.activation or ""}
        if needs.is_batched(self.op):
            wanted |= {"batched_epilogue", "batch_vectors"}
        return bool(self.epilogue) and wanted - {""} <= route.support.features

    def _element(self, loop: Loop, name: str, of_type: str) -> Scalar:
        """An element of A or B, conjugated and with its block scale."""
        x = loop.read(self.operands.matrix(name)).to(of_type)
        x = x.apply("complex.conj") if getattr(self.op, f"conjugate_{name}") else x
        scale = f"scale_{name}"
        return self.operands.scaled(loop, x, scale) if self.operands.has_block_scale(scale) else x

    def _prepared(self, name: str, of_type: str, k_innermost: bool) -> Array:
        """A or B as the library needs it: as it is, or else a copy."""
        array = self.operands.matrix(name)
        scaled = self.operands.has_block_scale(f"scale_{name}")
        changed = scaled or getattr(self.op, f"conjugate_{name}") or array.element != of_type
        if not changed and (not k_innermost or array.axes[-1] == "k"):
            return array
        batch = [axis for axis in self.operands.batch if scaled or axis in array.axes]
        own = [axis for axis in array.axes if axis in MATRICES[name]]
        own = sorted(own, key=lambda axis: axis == "k") if k_innermost else own
        out = self.code.empty(of_type, batch + own, frozenset() if scaled else array.broadcast)
        return self.code.compute(out, lambda loop: self._element(loop, name, of_type))

    def _library_product(self, route: Route, fused: bool, out: Array | None = None) -> Array:
        a = self._prepared("a", route.signature.a, route.support.k_innermost)
        b = self._prepared("b", route.signature.b, route.support.k_innermost)
        kept = ["sm_count_target", *(("alpha", "epilogue") if fused else ())]
        if route.signature.a == needs.element_of(self.op.a) and self.op.mantissa_bits is None:
            kept.append("emulation")
        if self.op.compute == "f32_fast_tf32" and "tf32" in route.support.features:
            kept.append("compute")
        keywords = {name: getattr(self.op, name) for name in kept}
        bias = self._wide_bias().value if fused and self.epilogue.bias else None
        if out is None or out.element != route.signature.d:
            out = self.code.empty(route.signature.d, self.axes)
        return matmul(a, b, out, bias=bias, **layouts(a, b, self.operands.batch), **keywords)

    def _product_in_runs(self, route: Route) -> Array:
        stored = [self.operands.matrix(name) for name in "ab"]
        if runs.fits_one_call(self.code, route, self.axes):
            return runs.in_one_call(self.code, route, *stored)
        a, b = (self._prepared(x, route.signature.a, route.support.k_innermost) for x in "ab")
        return runs.in_a_loop(self.code, a, b, self.axes)

    def _wide_bias(self) -> Array:
        bias = self.operands.input("bias", "n")
        if bias.element == self.work:
            return bias
        out = self.code.empty(self.work, bias.axes, bias.broadcast)
        return self.code.compute(out, lambda loop: loop.read(bias))

    def _loop_product(self) -> Array:
        def step(loop: Loop, total: Scalar) -> Scalar:
            a, b = (self._element(loop, name, self.sum_type) for name in "ab")
            return total + a * b

        return self.code.generic(self.code.zeros(self.sum_type, self.axes), step, ["k"])

    def _pre_activation(self, loop: Loop, product: Array) -> Scalar:
        operands, x = self.operands, loop.read(product)
        # An integer sum wraps, also when it was computed in f64.
        x = (x.to("i64") if (x.type, self.work) == ("f64", "i32") else x).to(self.work)
        for scale in ("scale_a", "scale_b"):
            x = x if operands.has_block_scale(scale) else operands.scaled(loop, x, scale)
        if alpha := operands.factor(loop, "alpha", self.work):
            x = x * alpha
        if "c" in operands:
            c = operands.scaled(loop, loop.read(operands.matrix("c")).to(self.work), "scale_c")
            if beta := operands.factor(loop, "beta", self.work):
                c = (c * beta).where(beta.compare("ne" if self.work == "i32" else "une", 0), 0)
            x = x + c
        return x + loop.read(operands.input("bias", "n")) if self.epilogue.bias else x

    def _act(self, loop: Loop, pre_activation: Array) -> Scalar:
        x, activation = loop.read(pre_activation), self.epilogue.activation or ""
        row = ROWS[activation]
        if activation not in GATED and activation in BACKWARD:
            n = loop.index("n")
            mask = self.operands.input("aux_in", "m", "byte")
            byte = loop.gather(mask, {"byte": n // 8}).to("i32")
            return x.where((byte >> n % 8 & 1).compare("ne", 0), 0)
        if activation not in GATED:
            return x.apply("arith.maxsi" if x.type.startswith("i") else "arith.maximumf", 0)
        gate = Gate(row, row.scales[0], lambda name, value: value.apply(f"math.{name}"))
        if activation in BACKWARD:
            saved = loop.read(self.operands.input("aux_in", "m", "n")).to(self.work)
            return x * cast(Scalar, gate.derivative(saved))
        return cast(Scalar, gate.value(x))

    def _d(self, loop: Loop, y: Array, old: Scalar) -> Scalar:
        new = self.operands.scaled(loop, loop.read(y), "scale_d").to(old.type)
        if self.op.fill_mode == "full":
            return new
        predicate = "uge" if self.op.fill_mode == "lower" else "ule"
        return new.where(loop.index("m").compare(predicate, loop.index("n")), old)

    def _aux(self, x: Array) -> Array:
        if self.epilogue.activation not in GATED:
            return self.code.compute(
                self.operands.output("aux", "m", "byte"), lambda loop: self._mask(loop, x)
            )
        out = self.operands.output("aux", "m", "n")
        return self.code.compute(
            out, lambda loop: self.operands.scaled(loop, loop.read(x), "scale_aux")
        )

    def _mask(self, loop: Loop, x: Array) -> Scalar:
        byte, width = literal(0, "i8"), self.code.size("n")
        for bit in range(8):
            n = loop.index("byte") * 8 + bit
            inside = n.compare("ult", width)
            positive = loop.gather(x, {"n": n.where(inside, 0)}).compare("ugt", 0)
            is_set = positive & inside
            byte = (byte | (1 << bit if bit < 7 else -128)).where(is_set, byte)
        return byte

    def _bias_grad(self, y: Array) -> Array:
        source, kept, summed = {
            "bias_grad": (y, "n", "m"),
            "bias_grad_a": (self.operands.matrix("a"), "m", "k"),
            "bias_grad_b": (self.operands.matrix("b"), "n", "k"),
        }[self.epilogue.bias_grad or ""]
        out = self.operands.output("bias_grad", kept)
        zeros = self.code.zeros(self.work, out.axes)
        sums = self.code.generic(zeros, lambda loop, total: total + loop.read(source), [summed])
        return self.code.compute(out, lambda loop: loop.read(sums))

    def _amax(self, name: str, source: Array) -> Array:
        out = self.operands.output(name)
        zero = self.code.compute(out, lambda _: literal(0, out.element))
        return self.code.maxima(zero, self.axes, lambda loop: abs(loop.read(source)))
