"""What an op asks of the library, in the terms of the capability table."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.definitions import GATED, ROWS
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.target.targets import FEATURES, Capabilities, Signature, Support

_SCALE_FEATURES = {"scalar": "scale_ab", "vector": "scale_vector"}
_FACTOR_TYPES = {"f32", "f16", "i32", "complex<f32>", "complex<f64>"}


def element_of(value: ir.Value) -> str:
    return str(ir.ShapedType(value.type).element_type).removeprefix("s")


def signature_of(op: MatmulOp) -> Signature:
    return Signature(element_of(op.a), element_of(op.b), element_of(op.d))


def multiplied_types(op: MatmulOp) -> tuple[str, ...]:
    """The signature, with the format that the compute type lets the operands be rounded to."""
    a, b, d = signature_of(op)
    rounded = (op.compute or "").partition("_fast_")[2]
    return (rounded, rounded, d) if rounded and a == "f32" else (a, b, d)


def describe(signature: Signature) -> str:
    return f"{signature.a} x {signature.b} -> {signature.d}"


def relied_on(op: MatmulOp) -> set[str]:
    """The op's signature, and "SIGNATURE: FEATURE" for each of its features."""
    signature = describe(signature_of(op))
    return {signature, *(f"{signature}: {feature}" for feature in _features(op))}


def is_batched(op: MatmulOp) -> bool:
    """A shared B does not excuse a batch: whether it folds into M depends on run-time strides."""
    return any(size != 1 for size in shape_of(op.d, op.permute_d)[:-2])


def static_k(op: MatmulOp) -> int | None:
    from_a = shape_of(op.a, op.permute_a)[-2 if op.transpose_a else -1]
    return shape_of(op.b, op.permute_b)[-1 if op.transpose_b else -2] if from_a is None else from_a


def sizes_fit(op: MatmulOp, support: Support) -> bool:
    sizes = (shape_of(op.d, op.permute_d)[-1], static_k(op))
    return all(_is_multiple(size, support.multiple) for size in sizes)


def drop_hints(op: MatmulOp, capabilities: Capabilities) -> list[str]:
    """Removes what the target lacks and the result does not need. Returns the features' names."""
    signature, dropped = signature_of(op), []
    hints = {"fast_accum": "fast_accum"}
    if op.mantissa_bits is None:
        hints["emulation"] = "emulation"
    if op.compute:
        hints["compute"] = _compute_feature(op)
    for attribute, feature in hints.items():
        if attribute in op.attributes and not capabilities.has(feature, signature):
            del op.attributes[attribute]
            dropped += [feature] if feature else []
    return dropped


def gaps(op: MatmulOp, capabilities: Capabilities) -> list[str]:
    """What the op needs and the target lacks."""
    signature = signature_of(op)
    support = capabilities.signatures.get(signature)
    if support is None:
        return [describe(signature)]
    lacking = _features(op) - support.features
    missing = [name for name in FEATURES if name in lacking]
    if factors := foreign_factors(op):
        missing.append(f"factors of {' and '.join(factors)} with an A of {signature.a}")
    if not sizes_fit(op, support):
        missing.append(f"N and K that may not be multiples of {support.multiple}")
    if support.k_innermost and not _k_is_innermost(op):
        missing.append("operands whose innermost axis is not K")
    has_aux = op.aux is not None or op.aux_in is not None
    n = shape_of(op.d, op.permute_d)[-1]
    if has_aux and op.epilogue.activation in GATED and not _is_multiple(n, support.aux_multiple):
        missing.append(f"aux with an N that may not be a multiple of {support.aux_multiple}")
    return missing


def foreign_factors(op: MatmulOp) -> list[str]:
    """The types of the arrays alpha and beta, if no library can read those as they are."""
    factors = [value for name, value in op.named_operands.items() if name in ("alpha", "beta")]
    types = {element_of(value) for value in factors if isinstance(value.type, ir.ShapedType)}
    readable = {"f64"} if element_of(op.a) == "f64" else _FACTOR_TYPES
    return sorted(types) if len(types) > 1 or types - readable else []


def rounds_early(op: MatmulOp, capabilities: Capabilities) -> bool:
    has_steps = bool(op.epilogue) or op.c is not None
    return has_steps and capabilities.signatures[signature_of(op)].rounds_early


def _is_multiple(size: int | None, multiple: int) -> bool:
    return multiple == 1 or (size is not None and size % multiple == 0)


def _k_is_innermost(op: MatmulOp) -> bool:
    operands = (
        (op.permute_a, -2 if op.transpose_a else -1),
        (op.permute_b, -1 if op.transpose_b else -2),
    )
    return all(order[k] == len(order) - 1 if order else k == -1 for order, k in operands)


def _compute_feature(op: MatmulOp) -> str:
    """Empty where `compute` only names the default."""
    if op.compute in ("f32", "f64", "i32"):
        return ""
    return "tf32" if op.compute == "f32_fast_tf32" else "compute"


def _features(op: MatmulOp) -> set[str]:
    operands, batched = op.named_operands, is_batched(op)
    conditions = {
        "batch": batched,
        "batched_epilogue": batched and bool(op.epilogue),
        "batch_vectors": batched and _varies_over_batch(op),
        "c_with_epilogue": "c" in operands and bool(op.epilogue),
        "device_alpha": any(
            isinstance(operands[name].type, ir.ShapedType)
            for name in ("alpha", "beta")
            if name in operands
        ),
        "alpha_vector": op.alpha_vector,
        "beta_vector": op.beta_vector,
        "scale_one_vector": (op.scale_a_mode == "vector") != (op.scale_b_mode == "vector"),
        "scale_c": "scale_c" in operands,
        "scale_d": "scale_d" in operands,
        "scale_aux": "scale_aux" in operands or "amax_aux" in operands,
        "scale_d_out": "scale_d_out" in operands,
        "amax": "amax_d" in operands,
        "fill_mode": op.fill_mode != "full",
        "emulation": "emulation" in op.attributes,
    }
    return {name for name, holds in conditions.items() if holds} | {
        *_addend_features(op),
        *_epilogue_features(op),
        *_scale_features(op),
    }


def _varies_over_batch(op: MatmulOp) -> bool:
    own_rank = {"bias": 1, "alpha": int(op.alpha_vector), "beta": int(op.beta_vector)}
    operands = op.named_operands
    if any(
        len(shape_of(operands[name])) > rank for name, rank in own_rank.items() if name in operands
    ):
        return True
    return any(shape_of(value) for name, value in operands.items() if name.startswith("scale_"))


def _addend_features(op: MatmulOp) -> list[str]:
    signature, found = signature_of(op), []
    if op.c is not None:
        found.append("c" if element_of(op.c) == signature.d else "c_mixed")
    if op.bias is not None:
        found.append(bias_feature(signature, element_of(op.bias)))
    return found


def bias_feature(signature: Signature, element: str) -> str:
    if element == ("bf16" if signature.d.startswith("f8") else signature.d):
        return "bias"
    if element == "f32" and signature.d != "f64":
        return "bias_f32"
    return "bias_narrow" if (element, signature.d) == (signature.a, "f32") else "bias_mixed"


def _epilogue_features(op: MatmulOp) -> list[str]:
    epilogue, found = op.epilogue, []
    if epilogue.activation:
        found.append(ROWS[epilogue.activation].word)
    if epilogue.aux or op.aux_in is not None:
        found.append("aux" if epilogue.aux else "backward")
    if epilogue.bias_grad:
        found.append("bias_grad" if epilogue.bias_grad == "bias_grad" else "bias_grad_ab")
    aux = op.aux if epilogue.aux else op.aux_in
    if aux is not None and epilogue.activation in GATED and element_of(aux) != element_of(op.d):
        found.append("aux_mixed")
    if op.bias_grad is not None and element_of(op.bias_grad) != element_of(op.d):
        found.append("bias_mixed")
    return found


def _scale_features(op: MatmulOp) -> list[str]:
    found = []
    for name in ("scale_a", "scale_b", "scale_c", "scale_d", "scale_aux"):
        mode = getattr(op, f"{name}_mode")
        if name in op.named_operands and name in ("scale_a", "scale_b"):
            found.append(_SCALE_FEATURES.get(mode, "scale_block"))
        elif mode != "scalar":
            found.append("scale_block")
    return found
