"""`mublaslt.matmul`. Its meaning is in the ODS description, and in docs/dialect.md."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

from mlir import ir

from mublaslt_dialect.attributes import Emulation, Epilogue, body_of, build
from mublaslt_dialect.ops.view import Field, create, has_flag, segment_sizes

_SCALES = ("scale_a", "scale_b", "scale_c", "scale_d", "scale_aux")
INPUTS = ("a", "b", "c", "bias", "alpha", "beta", *_SCALES, "aux_in")
OUTPUTS = ("d", "aux", "bias_grad", "amax_d", "amax_aux", "scale_d_out", "mantissa_bits")
OPERANDS = INPUTS + OUTPUTS

# Each enumeration's attribute mnemonic, and the word that stands for its absence.
_ENUMS = {
    "compute": ("compute", None),
    "fill_mode": ("fill_mode", "full"),
    **{f"{scale}_mode": ("scale_mode", "scalar") for scale in (*_SCALES, "scale_d_out")},
}


def _named_operands(op: ir.OpView) -> dict[str, ir.Value]:
    present = (name for name, size in zip(OPERANDS, segment_sizes(op), strict=True) if size)
    return dict(zip(present, op.operands, strict=True))


def _required(op: ir.OpView, name: str) -> ir.Value:
    return _named_operands(op)[name]


def _optional(op: ir.OpView, name: str) -> ir.Value | None:
    return _named_operands(op).get(name)


def _factor(op: ir.OpView, name: str) -> ir.Value | float | complex | None:
    real, imaginary = (
        ir.FloatAttr(op.attributes[key]).value if key in op.attributes else None
        for key in (name, f"{name}_imag")
    )
    if imaginary is not None:
        return complex(1.0 if real is None else real, imaginary)
    return _optional(op, name) if real is None else real


def _permutation(op: ir.OpView, name: str) -> tuple[int, ...] | None:
    return tuple(ir.DenseI64ArrayAttr(op.attributes[name])) if name in op.attributes else None


def _word(op: ir.OpView, name: str) -> str | None:
    mnemonic, default = _ENUMS[name]
    return body_of(mnemonic, op.attributes[name]) if name in op.attributes else default


_word_or_default = cast(Callable[[ir.OpView, str], str], _word)


class MatmulOp(ir.OpView):
    """A fused matrix product. Its properties are the arguments of `matmul`."""

    OPERATION_NAME = "mublaslt.matmul"

    a = Field(_required)
    b = Field(_required)
    c = Field(_optional)
    bias = Field(_optional)
    alpha = Field(_factor)
    beta = Field(_factor)
    scale_a = Field(_optional)
    scale_b = Field(_optional)
    scale_c = Field(_optional)
    scale_d = Field(_optional)
    scale_aux = Field(_optional)
    aux_in = Field(_optional)
    d = Field(_required)
    aux = Field(_optional)
    bias_grad = Field(_optional)
    amax_d = Field(_optional)
    amax_aux = Field(_optional)
    scale_d_out = Field(_optional)
    mantissa_bits = Field(_optional)

    transpose_a = Field(has_flag)
    transpose_b = Field(has_flag)
    conjugate_a = Field(has_flag)
    conjugate_b = Field(has_flag)
    permute_a = Field(_permutation)
    permute_b = Field(_permutation)
    permute_c = Field(_permutation)
    permute_d = Field(_permutation)
    alpha_vector = Field(has_flag)
    beta_vector = Field(has_flag)
    compute = Field(_word)
    fill_mode = Field(_word_or_default)
    scale_a_mode = Field(_word_or_default)
    scale_b_mode = Field(_word_or_default)
    scale_c_mode = Field(_word_or_default)
    scale_d_mode = Field(_word_or_default)
    scale_aux_mode = Field(_word_or_default)
    scale_d_out_mode = Field(_word_or_default)
    fast_accum = Field(has_flag)
    frozen_b = Field(has_flag)

    @property
    def epilogue(self) -> Epilogue:
        if "epilogue" not in self.attributes:
            return Epilogue()
        return Epilogue.from_attribute(self.attributes["epilogue"])

    @property
    def emulation(self) -> Emulation | None:
        if "emulation" not in self.attributes:
            return None
        return Emulation.from_attribute(self.attributes["emulation"])

    @property
    def sm_count_target(self) -> int:
        if "sm_count_target" not in self.attributes:
            return 0
        return int(ir.IntegerAttr(self.attributes["sm_count_target"]).value)

    @property
    def named_operands(self) -> dict[str, ir.Value]:
        """The operands that are present, in order."""
        return _named_operands(self)

    @property
    def named_results(self) -> dict[str, ir.Value]:
        """Each result under the name of its destination. Empty on memrefs."""
        outputs = (name for name in self.named_operands if name in OUTPUTS)
        return dict(zip(outputs, self.results, strict=False))


def matmul(
    a: ir.Value,
    b: ir.Value,
    d: ir.Value,
    *,
    c: ir.Value | None = None,
    bias: ir.Value | None = None,
    alpha: ir.Value | complex | None = None,
    beta: ir.Value | complex | None = None,
    scale_a: ir.Value | None = None,
    scale_b: ir.Value | None = None,
    scale_c: ir.Value | None = None,
    scale_d: ir.Value | None = None,
    scale_aux: ir.Value | None = None,
    aux_in: ir.Value | None = None,
    aux: ir.Value | None = None,
    bias_grad: ir.Value | None = None,
    amax_d: ir.Value | None = None,
    amax_aux: ir.Value | None = None,
    scale_d_out: ir.Value | None = None,
    mantissa_bits: ir.Value | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    conjugate_a: bool = False,
    conjugate_b: bool = False,
    permute_a: Sequence[int] | None = None,
    permute_b: Sequence[int] | None = None,
    permute_c: Sequence[int] | None = None,
    permute_d: Sequence[int] | None = None,
    alpha_vector: bool = False,
    beta_vector: bool = False,
    epilogue: Epilogue | None = None,
    compute: str | None = None,
    emulation: Emulation | None = None,
    fill_mode: str = "full",
    scale_a_mode: str = "scalar",
    scale_b_mode: str = "scalar",
    scale_c_mode: str = "scalar",
    scale_d_mode: str = "scalar",
    scale_aux_mode: str = "scalar",
    scale_d_out_mode: str = "scalar",
    fast_accum: bool = False,
    sm_count_target: int = 0,
    frozen_b: bool = False,
    loc: ir.Location | None = None,
    ip: ir.InsertionPoint | None = None,
) -> MatmulOp:
    """Builds a `mublaslt.matmul`. Without an `epilogue`, a `bias` implies the one that adds it."""
    settings = dict(locals())
    del settings["loc"], settings["ip"]
    if epilogue is None:
        settings["epilogue"] = Epilogue(bias=bias is not None)
    operands = {name: _as_value(name, settings.pop(name)) for name in OPERANDS}
    attributes: dict[str, ir.Attribute] = {}
    with a.context, a.location:
        for name, factor in (("alpha", alpha), ("beta", beta)):
            if factor is not None and operands[name] is None:
                attributes.update(_constant_factor(name, complex(cast(complex, factor))))
        for name, value in settings.items():
            if (attribute := _attribute(name, value)) is not None:
                attributes[name] = attribute
    segments = [[] if value is None else [value] for value in operands.values()]
    outputs = [value for segment in segments[len(INPUTS) :] for value in segment]
    return cast(MatmulOp, create(MatmulOp.OPERATION_NAME, segments, outputs, attributes, loc, ip))


def _as_value(name: str, operand: Any) -> ir.Value | None:
    """An op stands for its only result, as in upstream's builders."""
    if isinstance(operand, ir.OpView | ir.Operation):
        return operand.result
    if isinstance(operand, ir.Value):
        return operand
    if operand is None or name in ("alpha", "beta"):
        return None
    raise TypeError(f"{name} is a {type(operand).__name__}, but must be an MLIR value")


def _constant_factor(name: str, value: complex) -> dict[str, ir.Attribute]:
    if value == 1:
        return {}
    parts = {name: value.real, f"{name}_imag": value.imag} if value.imag else {name: value.real}
    return {key: ir.FloatAttr.get_f64(part) for key, part in parts.items()}


def _attribute(name: str, value: Any) -> ir.Attribute | None:
    """The attribute for a keyword of `matmul`, or None where it has its default."""
    if value is None:
        return None
    if name.startswith("permute_"):
        axes = list(value)
        return None if axes == list(range(len(axes))) else ir.DenseI64ArrayAttr.get(axes)
    if name in _ENUMS:
        mnemonic, default = _ENUMS[name]
        return None if value == default else build(mnemonic, value)
    if not value:
        return None
    if isinstance(value, Epilogue | Emulation):
        return value.to_attribute()
    if name == "sm_count_target":
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    return ir.UnitAttr.get()
