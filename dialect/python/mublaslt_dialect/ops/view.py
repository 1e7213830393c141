"""Gives the op classes their properties, and the builders their keywords, from ODS."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from mlir import ir

from mublaslt_dialect.attributes import Emulation, Epilogue, body_of, build
from mublaslt_dialect.definitions import OPS

View = TypeVar("View", bound="DefinedOp")
Builder = TypeVar("Builder", bound=Callable[..., Any])

_SEGMENTS = "operandSegmentSizes"
_FIRST_DESTINATIONS = ("d", "out", "outputs")


class _Codec(NamedTuple):
    """Converts between an attribute and its Python value. `write` gives None for a default."""

    read: Callable[[Any], Any]
    write: Callable[[Any], ir.Attribute | None]
    default: Any = None


def _permutation(axes: Any) -> ir.Attribute | None:
    axes = list(axes)
    return None if axes == list(range(len(axes))) else ir.DenseI64ArrayAttr.get(axes)


def _integer(value: int) -> ir.Attribute | None:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value) if value else None


def _structure(value: Epilogue | Emulation) -> ir.Attribute | None:
    return value.to_attribute() if value else None


def _enumeration(mnemonic: str, default: str | None) -> _Codec:
    return _Codec(
        functools.partial(body_of, mnemonic),
        lambda word: None if word == default else build(mnemonic, word),
        default,
    )


_CODECS = {
    "UnitAttr": _Codec(lambda _: True, lambda flag: ir.UnitAttr.get() if flag else None, False),
    "I64Attr": _Codec(lambda attribute: attribute.value, _integer, 0),
    "F64Attr": _Codec(lambda attribute: attribute.value, ir.FloatAttr.get_f64),
    "FlatSymbolRefAttr": _Codec(lambda attribute: attribute.value, ir.FlatSymbolRefAttr.get),
    "DenseI64ArrayAttr": _Codec(tuple, _permutation),
    "epilogue": _Codec(Epilogue.from_attribute, _structure, Epilogue()),
    "emulation": _Codec(Emulation.from_attribute, _structure),
}


class DefinedOp(ir.OpView):
    """An op with a property for each operand and attribute that its class does not define."""

    OPERANDS: ClassVar[dict[str, str]]
    """Whether each is Single, Optional or Variadic. The destinations come last."""
    CODECS: ClassVar[dict[str, _Codec]]

    def __init_subclass__(cls) -> None:
        if "OPERATION_NAME" not in vars(cls):
            return
        definition = OPS[cls.OPERATION_NAME]
        # ODS needs the suffix to tell an operand from the attribute of the same name.
        cls.OPERANDS = {x.removesuffix("_value"): n for x, n in definition["operands"].items()}
        cls.CODECS = {
            name: _CODECS.get(kind) or _enumeration(kind, default)
            for name, (kind, default) in definition["attributes"].items()
        }
        for names, read in ((cls.OPERANDS, cls._operand), (cls.CODECS, cls._attribute)):
            for name in names.keys() - vars(cls).keys():
                setattr(cls, name, property(functools.partial(read, name=name)))

    @property
    def annotations(self) -> list[str]:
        """The names of the attributes that someone else has put on the op."""
        own = {*self.CODECS, _SEGMENTS}
        return [x for x in self.attributes if x not in own and not x.startswith("mublaslt.")]

    def _operand(self, name: str) -> Any:
        sizes, position = self._sizes(), list(self.OPERANDS).index(name)
        start, size = sum(sizes[:position]), sizes[position]
        if self.OPERANDS[name] == "Variadic":
            return list(self.operands)[start : start + size]
        return self.operands[start] if size else None

    def _attribute(self, name: str) -> Any:
        codec = self.CODECS[name]
        return codec.read(self.attributes[name]) if name in self.attributes else codec.default

    def _sizes(self) -> list[int]:
        if _SEGMENTS in self.attributes:
            return list(self.attributes[_SEGMENTS])
        # Without segments, at most one operand has a size other than 1.
        rest = len(self.operands) - len(self.OPERANDS) + 1
        return [1 if count == "Single" else rest for count in self.OPERANDS.values()]


class ProductOp(DefinedOp):
    """An op whose operands are single values. Its properties are the arguments of its builder."""

    @property
    def named_operands(self) -> dict[str, ir.Value]:
        """The operands that are present, in order."""
        present = (name for name, size in zip(self.OPERANDS, self._sizes(), strict=True) if size)
        return dict(zip(present, self.operands, strict=True))


def builds(view: type[DefinedOp], hidden: tuple[str, ...] = ()) -> Callable[[Builder], Builder]:
    """Makes a builder's `**keywords` the op's other operands and attributes, `loc` and `ip`."""
    defaults = {name: codec.default for name, codec in view.CODECS.items() if name not in hidden}
    defaults = dict.fromkeys(view.OPERANDS) | defaults | {"loc": None, "ip": None}
    if "epilogue" in defaults:
        defaults["epilogue"] = None

    def decorate(builder: Builder) -> Builder:
        @functools.wraps(builder)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - defaults.keys():
                raise TypeError(f"{builder.__name__}() got an unexpected keyword argument {name!r}")
            return builder(*arguments, **keywords)

        signature = inspect.signature(builder)
        *own, _ = signature.parameters.values()
        others = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in defaults.items()
            if name not in signature.parameters
        ]
        vars(checked)["__signature__"] = signature.replace(parameters=own + others)
        return cast(Builder, checked)

    return decorate


def create(view: type[View], loc: Any = None, ip: Any = None, **arguments: Any) -> View:
    """Builds a destination-style op, with a result for each destination that is a tensor."""
    segments = {}
    for name, count in view.OPERANDS.items():
        given = arguments.get(name)
        values = () if given is None else given if count == "Variadic" else (given,)
        segments[name] = [_as_value(name, value) for value in values]
    operands = [value for segment in segments.values() for value in segment]
    attributes = {}
    with operands[0].context:
        for name, codec in view.CODECS.items():
            # A name that is both an operand's and an attribute's stands for the operand.
            value = arguments.get(f"{name}_constant" if name in segments else name)
            if value is not None and (attribute := codec.write(value)) is not None:
                attributes[name] = attribute
        if OPS[view.OPERATION_NAME]["has_segments"]:
            attributes[_SEGMENTS] = ir.DenseI32ArrayAttr.get(list(map(len, segments.values())))
    first = next(at for at, name in enumerate(segments) if name in _FIRST_DESTINATIONS)
    types = [value.type for segment in list(segments.values())[first:] for value in segment]
    results = [of_type for of_type in types if isinstance(of_type, ir.RankedTensorType)]
    regions = OPS[view.OPERATION_NAME]["regions"]
    op = ir.Operation.create(
        view.OPERATION_NAME, results, operands, attributes, regions=regions, loc=loc, ip=ip
    )
    return cast(View, op.opview)


def is_value(operand: object) -> bool:
    """An op stands for its only result, as in upstream's builders."""
    return isinstance(operand, ir.Value | ir.OpView | ir.Operation)


def _as_value(name: str, operand: Any) -> ir.Value:
    if not is_value(operand):
        raise TypeError(f"{name} is a {type(operand).__name__}, but must be an MLIR value")
    return operand if isinstance(operand, ir.Value) else operand.result
