"""`mublaslt.matmul` as a call site: attributes set once, and operands passed on each run."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes import index_math as im
from mublaslt_passes.legalize import K_INNERMOST
from mublaslt_passes.lowering import abi, arrays
from mublaslt_passes.lowering.abi import Attr, Operand
from mublaslt_passes.lowering.description import Description
from mublaslt_passes.lowering.support import Body
from mublaslt_passes.traversal import describe_location

_SCALES = ("a", "b", "c", "d", "aux", "d_out")


def lower_matmul(op: MatmulOp, description: Description) -> None:
    by_role = {_role(name, value): value for name, value in op.named_operands.items()}
    roles = sorted(by_role)
    permutations = {
        Operand.A: op.permute_a,
        Operand.B: op.permute_b,
        Operand.C: op.permute_c,
        Operand.D: op.permute_d,
    }

    def write(body: Body, names: list[str]) -> None:
        views = []
        for role, name in zip(roles, names[1:], strict=True):
            of_type = by_role[role].type
            is_array = isinstance(of_type, ir.MemRefType)
            view = (arrays.view_of_memref if is_array else arrays.view_of_scalar)(
                body, name, of_type
            )
            axes = permutations.get(role)
            views.append(view.permuted(axes) if axes else view)
        present = sum(1 << role for role in roles)
        body.runtime("matmul", body.call, names[0], present, arrays.store_arrays(body, views))

    with ir.InsertionPoint(op), op.location:
        site = description.add_matmul(describe_location(op.location), _attributes(op))
        operands = [
            im.constant(site, ir.IntegerType.get_signless(32)),
            *map(by_role.__getitem__, roles),
        ]
        description.support.call(
            "matmul", operands, [], write, key=(*roles, *permutations.values())
        )
    op.erase()


def _role(name: str, value: ir.Value) -> Operand:
    if name in ("alpha", "beta") and not isinstance(value.type, ir.ShapedType):
        name = f"host_{name}"
    return Operand[name.removesuffix("_in").upper()]


def _attributes(op: MatmulOp) -> dict[Attr, int | float]:
    """Those that differ from the runtime's defaults."""
    epilogue = op.epilogue
    zero_by_default = {
        Attr.TRANSPOSE_A: op.transpose_a + op.conjugate_a,
        Attr.TRANSPOSE_B: op.transpose_b + op.conjugate_b,
        Attr.ACTIVATION: abi.ACTIVATIONS.index(epilogue.activation),
        Attr.BIAS_GRAD: abi.BIAS_GRADS.index(epilogue.bias_grad),
        Attr.COMPUTE_TYPE: abi.COMPUTE_TYPES.index(op.compute),
        Attr.FILL_MODE: abi.FILL_MODES.index(op.fill_mode),
        Attr.FAST_ACCUM: op.fast_accum,
        Attr.SM_COUNT_TARGET: op.sm_count_target,
        Attr.FROZEN_B: op.frozen_b,
        Attr.ALPHA_VECTOR: op.alpha_vector,
        Attr.BETA_VECTOR: op.beta_vector,
        Attr.K_INNERMOST: K_INNERMOST in op.attributes,
        **{
            Attr[f"SCALE_{name.upper()}_MODE"]: abi.SCALE_MODES.index(
                getattr(op, f"scale_{name}_mode")
            )
            for name in _SCALES
        },
    }
    attributes: dict[Attr, int | float] = {a: int(v) for a, v in zero_by_default.items() if v}
    for name, factor in (("ALPHA", op.alpha), ("BETA", op.beta)):
        if isinstance(factor, float | complex):
            attributes[Attr[name]] = factor.real
        if isinstance(factor, complex):
            attributes[Attr[f"{name}_IMAG"]] = factor.imag
    return attributes | (_emulation(op.emulation) if op.emulation else {})


def _emulation(emulation: Emulation) -> dict[Attr, int | float]:
    return {
        Attr.EMULATION_KIND: abi.EMULATION_KINDS.index(emulation.kind),
        Attr.EMULATION_STRATEGY: abi.EMULATION_STRATEGIES.index(emulation.strategy),
        Attr.EMULATION_SPECIAL_VALUES: abi.SPECIAL_VALUES[emulation.special_values],
        Attr.EMULATION_MANTISSA_CONTROL: int(emulation.mantissa_control == "fixed"),
        Attr.EMULATION_MAX_MANTISSA_BITS: emulation.max_mantissa_bits,
        Attr.EMULATION_MANTISSA_BIT_OFFSET: emulation.mantissa_bit_offset,
    }
