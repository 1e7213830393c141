"""The dialect's attributes as Python values. Enumerations are the words of the IR."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Collection
from typing import Any

from mlir import ir

from mublaslt_dialect import native
from mublaslt_dialect.definitions import ENUMS
from mublaslt_dialect.errors import CompileError

_ACTIVATIONS, _BIAS_GRADS = (
    {number: word for number, word in ENUMS[name].items() if number}
    for name in ("Activation", "BiasGrad")
)
_EMULATION_WORDS = {
    "kind": ENUMS["EmulationKind"].values(),
    "strategy": ENUMS["Strategy"].values(),
    "special_values": ENUMS["SpecialValues"].values(),
    "mantissa_control": ENUMS["MantissaControl"].values(),
}
_INT32_MAX = 2**31 - 1
_EMULATION_RANGES = {
    "max_mantissa_bits": (0, _INT32_MAX),
    "mantissa_bit_offset": (-_INT32_MAX, _INT32_MAX),
}


def build(mnemonic: str, body: str, context: ir.Context | None = None) -> ir.Attribute:
    """The attribute `#mublaslt.MNEMONIC<BODY>`."""
    try:
        return ir.Attribute.parse(f"#mublaslt.{mnemonic}<{body}>", context)
    except ir.MLIRError as error:
        reasons = "; ".join(diagnostic.message for diagnostic in error.error_diagnostics)
        raise CompileError(f"invalid {mnemonic} {body!r}: {reasons}") from None


def body_of(mnemonic: str, attribute: ir.Attribute) -> str:
    """The BODY of `#mublaslt.MNEMONIC<BODY>`."""
    text, prefix = str(attribute), f"#mublaslt.{mnemonic}<"
    if not text.startswith(prefix):
        raise CompileError(f"the attribute is {text}, but must be a #mublaslt.{mnemonic}")
    return text[len(prefix) : -1]


def _check_word(name: str, value: object, words: Collection[str]) -> None:
    if value not in words:
        raise CompileError(f"{name} is {value!r}, but must be one of {', '.join(words)}")


@dataclasses.dataclass(frozen=True)
class Epilogue:
    """`#mublaslt.epilogue`. It is false when it does nothing."""

    bias: bool = False
    activation: str | None = None
    aux: bool = False
    bias_grad: str | None = None

    def __post_init__(self) -> None:
        if self.activation is not None:
            _check_word("activation", self.activation, _ACTIVATIONS.values())
        if self.bias_grad is not None:
            _check_word("bias_grad", self.bias_grad, _BIAS_GRADS.values())

    def __bool__(self) -> bool:
        return bool(self.bias or self.activation or self.aux or self.bias_grad)

    def __str__(self) -> str:
        words = ("bias" * self.bias, self.activation, "aux" * self.aux, self.bias_grad)
        return ", ".join(word for word in words if word)

    def to_attribute(self, context: ir.Context | None = None) -> ir.Attribute:
        return build("epilogue", str(self), context)

    @classmethod
    def from_attribute(cls, attribute: ir.Attribute) -> Epilogue:
        fields = (ctypes.c_int32 * 4)()
        library = native.library("MublasltPython")
        if not library.mublasltReadEpilogue(native.pointer(attribute), fields):
            raise CompileError(f"the attribute is {attribute}, but must be a #mublaslt.epilogue")
        bias, activation, aux, bias_grad = fields
        return cls(bool(bias), _ACTIVATIONS.get(activation), bool(aux), _BIAS_GRADS.get(bias_grad))


@dataclasses.dataclass(frozen=True)
class Emulation:
    """Wide arithmetic built from narrow products: `#mublaslt.emulation`.

    `kind` is "bf16x9" for f32 or "fixed_point" for f64. The mantissa settings are for the latter.
    """

    kind: str
    strategy: str = "default"
    mantissa_control: str = "dynamic"
    max_mantissa_bits: int = 0
    mantissa_bit_offset: int = 0
    special_values: str = "all"

    def __post_init__(self) -> None:
        for name, words in _EMULATION_WORDS.items():
            _check_word(f"emulation's {name}", getattr(self, name), words)
        for name, (least, most) in _EMULATION_RANGES.items():
            value = getattr(self, name)
            if type(value) is not int or not least <= value <= most:
                raise CompileError(
                    f"emulation's {name} is {value!r}, "
                    f"but must be an integer from {least} to {most}"
                )
        sets_bits = self.max_mantissa_bits or self.mantissa_bit_offset
        if self.kind != "fixed_point" and (sets_bits or self.mantissa_control != "dynamic"):
            raise CompileError(
                f"emulation's kind is {self.kind}, but mantissa settings need fixed_point"
            )

    def __str__(self) -> str:
        """The form that `parse` reads. It has no spaces, so it can be a pass option."""
        return ",".join(
            f"{field.name}={getattr(self, field.name)}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        )

    @classmethod
    def parse(cls, text: str) -> Emulation:
        """Reads `kind=fixed_point,strategy=eager`. A word without a key is the kind."""
        values: dict[str, Any] = {}
        for item in text.split(","):
            key, _, value = (part.strip() for part in item.rpartition("="))
            key = key or "kind"
            _check_word("an emulation key", key, (*_EMULATION_WORDS, *_EMULATION_RANGES))
            if key in values:
                raise CompileError(f"emulation {text!r} gives {key} twice")
            values[key] = int(value) if value.removeprefix("-").isdecimal() else value
        return cls(values.pop("kind", None), **values)

    def to_attribute(self, context: ir.Context | None = None) -> ir.Attribute:
        return build("emulation", str(self), context)

    @classmethod
    def from_attribute(cls, attribute: ir.Attribute) -> Emulation:
        return cls.parse(body_of("emulation", attribute))
