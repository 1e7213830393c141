"""`mublaslt.matmul` as a call site: attributes set once, and operands passed on each run."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.conversion.to_runtime.ops.caller import Caller
from mublaslt_passes.conversion.to_runtime.ops.description import Description
from mublaslt_passes.ir.discardable import K_INNERMOST, PADDED_SIZE
from mublaslt_passes.ir.traversal import describe_location
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Body

_PLAIN = ("fill_mode", "fast_accum", "sm_count_target", "frozen_b", "alpha_vector", "beta_vector")
_SCALE_MODES = [name for name in MatmulOp.CODECS if name.startswith("scale_")]


def lower_matmul(op: MatmulOp, description: Description, caller: Caller) -> None:
    by_role = {
        abi.operand(name, on_host=not isinstance(value.type, ir.ShapedType)): value
        for name, value in op.named_operands.items()
    }
    roles = sorted(by_role)
    permutations = {abi.operand(name): getattr(op, f"permute_{name}") for name in "abcd"}

    def write(body: Body, names: list[str]) -> None:
        views = []
        for role, name in zip(roles, names[1:], strict=True):
            view = arrays.view_of(body, name, by_role[role].type)
            axes = permutations.get(role)
            views.append(view.permuted(axes) if axes else view)
        present = sum(1 << role for role in roles)
        body.runtime("matmul", body.call, names[0], present, arrays.store_arrays(body, views))

    with ir.InsertionPoint(op), op.location:
        site = description.add_matmul(describe_location(op.location), _attributes(op))
        operands, key = [by_role[role] for role in roles], (*roles, *permutations.values())
        caller.call(op.operation, "matmul", [site, *operands], [], write, key=key)
    op.erase()


def _attributes(op: MatmulOp) -> dict[int, int | float]:
    """Those that differ from the runtime's defaults."""
    epilogue = op.epilogue
    zero_by_default = {
        "transpose_a": op.transpose_a + op.conjugate_a,
        "transpose_b": op.transpose_b + op.conjugate_b,
        "activation": epilogue.activation,
        "bias_grad": epilogue.bias_grad,
        "compute_type": op.compute,
        "k_innermost": K_INNERMOST in op.attributes,
        "padded_size": PADDED_SIZE in op.attributes and op.attributes[PADDED_SIZE].value,
        **{name: getattr(op, name) for name in (*_PLAIN, *_SCALE_MODES)},
    }
    attributes = {key: int(x) for key, x in abi.site_attributes(zero_by_default).items() if x}
    factors = {}
    for name, factor in (("alpha", op.alpha), ("beta", op.beta)):
        if isinstance(factor, float | complex):
            factors[name] = factor.real
        if isinstance(factor, complex):
            factors[f"{name}_imag"] = factor.imag
    return attributes | abi.site_attributes(factors | abi.emulation_settings(op.emulation))
