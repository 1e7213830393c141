"""What each target's library can do. The passes, the docs and the device probe share this table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mublaslt_dialect.definitions import FORWARD
from mublaslt_dialect.errors import TargetError
from mublaslt_passes.target.limits import Limits

FEATURES = {
    "batch": "batch axes that cannot be folded into M",
    "batched_epilogue": "a bias or an activation in such a batch",
    "c": "a matrix addend of D's type",
    "c_with_epilogue": "C together with a bias or an activation",
    "bias": "a bias of D's type (bf16 when D is FP8)",
    "bias_f32": "an f32 bias when D is narrower",
    "bias_narrow": "a bias of A's type when D is f32",
    **{word: row.title for word, row in FORWARD.items()},
    "aux": "the aux output of an activation",
    "backward": "dReLU, and dGELU in the forms listed",
    "bias_grad": "the column sums of D, after dReLU or dGELU",
    "bias_grad_ab": "the sums of A or B over K",
    "device_alpha": "alpha and beta in the target's memory",
    "alpha_vector": "one alpha per column",
    "scale_ab": "scalar scales of A and B",
    "scale_vector": "one scale per row of A and per column of B",
    "scale_d": "a scale of D, with saturation",
    "amax": "the largest magnitude in D",
    "tf32": "TF32 arithmetic",
    "emulation": "BF16x9 for f32, fixed point for f64",
    "c_mixed": "a matrix addend of another type than D's",
    "bias_mixed": "a bias or bias gradient of any other type",
    "aux_mixed": "a GELU aux of another type than D's",
    "beta_vector": "one beta per column",
    "batch_vectors": "a bias, alpha, beta or scale for each matrix of a batch",
    "scale_one_vector": "a vector of scales for only one of A and B",
    "scale_block": "scales by blocks",
    "scale_c": "a scale of C",
    "scale_aux": "a scale of aux, and the largest magnitude in it",
    "scale_d_out": "block scales of D that the library picks",
    "fill_mode": "writing one triangle of D",
    "fast_accum": "FP8 sums with less precision",
    "compute": "the pedantic and the 16-bit compute types",
}
"""Every feature name, with its meaning."""

ATTENTION_ROUTES = {
    "matrix_units": "one kernel on NVIDIA's matrix units",
    "kernel": "one portable kernel",
    "blocks": "blocks of library calls",
}
"""Every route that attention can take, with its meaning."""

PRODUCT_LIMITS = {"few_rows": 16, "few_rows_narrow": 16, "widened_bytes": 1 << 48}
"""What a profile may set about products with weights, each with its largest value."""


class Signature(NamedTuple):
    """Element types, spelt as in MLIR."""

    a: str
    b: str
    d: str


@dataclass(frozen=True)
class Support:
    """What the library does for one signature, beyond a plain scaled product."""

    features: frozenset[str]
    multiple: int = 1
    """N and K must be multiples of this."""
    k_innermost: bool = False
    """K must be the contiguous axis of both A and B."""
    aux_multiple: int = 1
    """With a GELU aux output or input, N must be a multiple of this."""
    rounds_early: bool = False
    """The product and the pre-activation may be rounded to a 16-bit D's type on the way."""

    def constraints(self) -> list[str]:
        """The limits, in words."""
        limits = {
            f"N and K multiples of {self.multiple}": self.multiple > 1,
            "K innermost": self.k_innermost,
            f"with aux, N a multiple of {self.aux_multiple}": self.aux_multiple > 1,
            "may round to D's type before the epilogue": self.rounds_early,
        }
        return [words for words, holds in limits.items() if holds]


@dataclass(frozen=True)
class Capabilities:
    """A target, or one device of it as a profile describes it."""

    target: str
    device_memory: bool
    signatures: Mapping[Signature, Support]
    """A signature that is absent is refused, or gives wrong results."""
    unrestricted: bool = False
    """The library computes every valid op. `signatures` then lists only what is fused into it."""
    speeds: Mapping[str, float] = field(default_factory=dict)
    """As a probe measured them: FLOP/s under f64, f32, bf16x9, f16, bf16 and i8, and "bytes"/s."""
    attention: frozenset[str] = frozenset({"blocks"})
    """The routes that work. Blocks still serve where none of these can."""
    block_scores: int = 0
    """The most scores in one block of attention, or 0 for the target's usual number."""
    product_limits: Mapping[str, int] = field(default_factory=dict)
    """Those of `PRODUCT_LIMITS` that differ from the target's usual ones."""
    graphs: bool = True
    """Whether the runtime may record the device's work as graphs."""
    limits: Limits = field(default_factory=Limits)

    def has(self, feature: str, signature: Signature | None = None) -> bool:
        """Whether `feature` works for `signature`, or without one for any."""
        if signature is None:
            return any(feature in support.features for support in self.signatures.values())
        return signature in self.signatures and feature in self.signatures[signature].features


C64, C128 = "complex<f32>", "complex<f64>"
E4M3, E5M2 = "f8E4M3FN", "f8E5M2"

_SAME = {name: Signature(name, name, name) for name in ("f64", "f32", "f16", "bf16", C64, C128)}
_F16_TO_F32 = Signature("f16", "f16", "f32")
_BF16_TO_F32 = Signature("bf16", "bf16", "f32")
_INT8 = Signature("i8", "i8", "i32")
_FP8_PAIRS = ((E4M3, E4M3), (E4M3, E5M2), (E5M2, E4M3))
_FP8_TO_WIDE = [Signature(a, b, d) for a, b in _FP8_PAIRS for d in ("f32", "f16", "bf16")]
_FP8_TO_FP8 = [Signature(a, b, d) for a, b in _FP8_PAIRS for d in dict.fromkeys((E4M3, a, b))]

_PLAIN = frozenset({"batch", "c"})
_INFERENCE = _PLAIN | {"batched_epilogue", "c_with_epilogue", "bias", "relu", "device_alpha"}
_TRAINING = frozenset({"aux", "backward", "bias_grad", "bias_grad_ab"})


def _host() -> dict[Signature, Support]:
    forward = _INFERENCE | {*FORWARD, "alpha_vector", "batch_vectors"}
    scaled = forward | {"scale_ab", "scale_vector", "scale_one_vector", "amax"}
    real = scaled | _TRAINING
    fp8 = scaled | {"bias_f32"}
    return {
        _SAME["f64"]: Support(forward | _TRAINING | {"emulation"}),
        _SAME["f32"]: Support(real | {"emulation"}),
        _SAME["f16"]: Support(real | {"bias_f32"}),
        _SAME["bf16"]: Support(real | {"bias_f32"}),
        _F16_TO_F32: Support(real | {"bias_narrow"}),
        _BF16_TO_F32: Support(real | {"bias_narrow"}),
        _SAME[C64]: Support(_PLAIN),
        _SAME[C128]: Support(_PLAIN),
        _INT8: Support(_PLAIN),
        Signature("i8", "i8", "f32"): Support(fp8 - {"bias_f32"}),
        **{Signature("i8", "i8", d): Support(fp8) for d in ("f16", "bf16")},
        **{each: Support(fp8 - {"bias_f32"} if each.d == "f32" else fp8) for each in _FP8_TO_WIDE},
        **dict.fromkeys(_FP8_TO_FP8, Support(fp8 - {"c", "c_with_epilogue"} | {"scale_d"})),
    }


def _cuda() -> dict[Signature, Support]:
    """As probed on Hopper with cuBLASLt 13.1. The runtime pads and transposes where it must."""
    plain = _PLAIN | {"device_alpha", "batch_vectors"}
    real = plain | _INFERENCE | {"gelu_tanh"} | _TRAINING - {"bias_grad_ab"}
    fp8 = _INFERENCE | {"gelu_tanh", "scale_ab", "fast_accum", "batch_vectors"}
    wide = fp8 | {"scale_vector"}
    return {
        # Its GELU has only f32's accuracy.
        _SAME["f64"]: Support(real - {"gelu_tanh"} | {"emulation", "compute"}),
        _SAME["f32"]: Support(real | {"tf32", "emulation", "compute"}),
        _SAME["f16"]: Support(real | {"compute"}, rounds_early=True),
        _SAME["bf16"]: Support(real | {"compute"}, rounds_early=True),
        _F16_TO_F32: Support(real),
        _BF16_TO_F32: Support(real | {"compute"}),
        **dict.fromkeys((_SAME[C64], _SAME[C128], _INT8), Support(plain | {"compute"})),
        # With an f32 result the library wants a bf16 bias, which would round an f32 one.
        **{each: Support(wide - {"bias"} if each.d == "f32" else wide) for each in _FP8_TO_WIDE},
        **dict.fromkeys(
            _FP8_TO_FP8,
            Support(fp8 - {"c", "c_with_epilogue", "device_alpha"} | {"scale_d", "amax"}),
        ),
        Signature(E4M3, E4M3, "bf16"): Support(wide | {"aux", "scale_c"}),
    }


def _cautious_musa() -> dict[Signature, Support]:
    """Only what published logs and clients show working on a real device."""
    fused = Support(_PLAIN | {"bias", "gelu_erf"})
    return {_SAME["f32"]: fused, _F16_TO_F32: fused, _SAME["bf16"]: Support(_PLAIN)}


_PORTABLE_ROUTES = frozenset({"kernel", "blocks"})

TARGETS = {
    "host": Capabilities("host", False, _host(), unrestricted=True, attention=_PORTABLE_ROUTES),
    "musa-sim": Capabilities("musa-sim", False, _cautious_musa(), attention=_PORTABLE_ROUTES),
    "cuda": Capabilities("cuda", True, _cuda(), attention=frozenset(ATTENTION_ROUTES)),
    "musa": Capabilities("musa", True, _cautious_musa(), attention=_PORTABLE_ROUTES, graphs=False),
}


def capabilities(target: str) -> Capabilities:
    """The built-in entry for `target`, or a `TargetError`."""
    if target not in TARGETS:
        raise TargetError(f"there is no target {target!r}; the targets are: {', '.join(TARGETS)}")
    return TARGETS[target]
