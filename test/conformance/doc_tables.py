"""The tables in the docs that come from the capability table.

After changing it, run `PYTHONPATH=test python -m conformance.doc_tables`.
"""

import re
from pathlib import Path

from mublaslt_passes.target.targets import FEATURES, TARGETS

DOCS = Path(__file__).parents[2] / "docs"
SHOWN = ("host", "cuda", "musa")

# Each attribute's spelling in IR, and the features that a target needs for it.
MATMUL = {
    "COMPUTE_TYPE": ("`compute = #mublaslt.compute<f32_fast_tf32>`", ()),
    "SCALE_TYPE": ("follows from the element types", ()),
    "POINTER_MODE": (
        "`alpha(%x : f32)` is on the host; `alpha(%x : tensor<f32>)` is on the device;"
        " with `alpha_vector`, one per column. Likewise beta",
        ("device_alpha",),
    ),
    "TRANSA": ("`transpose_a`, `conjugate_a`", ()),
    "TRANSB": ("`transpose_b`, `conjugate_b`", ()),
    "TRANSC": ("always N, the only value allowed; `permute_c` gives a transposed view", ()),
    "FILL_MODE": ("`fill_mode = #mublaslt.fill_mode<lower>`", ("fill_mode",)),
    "EPILOGUE": ("`epilogue = #mublaslt.epilogue<bias, relu>`", ("bias",)),
    "BIAS_POINTER": ("`bias(...)`, or the output `bias_grad(...)`", ("bias",)),
    "BIAS_BATCH_STRIDE": (
        "a `bias` or `bias_grad` with batch axes",
        ("batched_epilogue", "batch_vectors"),
    ),
    "EPILOGUE_AUX_POINTER": ("the output `aux(...)`, or `aux_in(...)`", ("aux",)),
    "EPILOGUE_AUX_LD": ("the row stride of `aux` or `aux_in`", ("aux",)),
    "EPILOGUE_AUX_BATCH_STRIDE": ("their batch stride", ("aux", "batched_epilogue")),
    "ALPHA_VECTOR_BATCH_STRIDE": (
        "`alpha_vector`, and an `alpha` with batch axes",
        ("alpha_vector", "batch_vectors"),
    ),
    "SM_COUNT_TARGET": ("`sm_count_target = 64`", ()),
    "A_SCALE_POINTER": ("`scale_a(...)`", ("scale_ab",)),
    "B_SCALE_POINTER": ("`scale_b(...)`", ("scale_ab",)),
    "C_SCALE_POINTER": ("`scale_c(...)`", ("scale_c",)),
    "D_SCALE_POINTER": ("`scale_d(...)`", ("scale_d",)),
    "AMAX_D_POINTER": ("the output `amax_d(...)`", ("amax",)),
    "EPILOGUE_AUX_DATA_TYPE": ("the element type of `aux` or `aux_in`", ("aux_mixed",)),
    "EPILOGUE_AUX_SCALE_POINTER": ("`scale_aux(...)`", ("scale_aux",)),
    "EPILOGUE_AUX_AMAX_POINTER": ("the output `amax_aux(...)`", ("scale_aux",)),
    "FAST_ACCUM": ("`fast_accum`", ("fast_accum",)),
    "BIAS_DATA_TYPE": ("the element type of `bias` or `bias_grad`", ("bias",)),
    "A_SCALE_MODE": ("`scale_a_mode = #mublaslt.scale_mode<vector>`", ("scale_vector",)),
    "B_SCALE_MODE": ("`scale_b_mode`", ("scale_vector",)),
    "C_SCALE_MODE": ("`scale_c_mode`", ("scale_c", "scale_block")),
    "D_SCALE_MODE": ("`scale_d_mode`", ("scale_d", "scale_block")),
    "EPILOGUE_AUX_SCALE_MODE": ("`scale_aux_mode`", ("scale_aux", "scale_block")),
    "D_OUT_SCALE_POINTER": ("the output `scale_d_out(...)`", ("scale_d_out",)),
    "D_OUT_SCALE_MODE": ("`scale_d_out_mode`", ("scale_d_out",)),
    "EMULATION_DESCRIPTOR": (
        "`emulation = #mublaslt.emulation<kind = fixed_point>`",
        ("emulation",),
    ),
    "ALPHA_BATCH_STRIDE": ("an `alpha` with only batch axes", ("device_alpha", "batch_vectors")),
    "BETA_BATCH_STRIDE": ("a `beta` with only batch axes", ("device_alpha", "batch_vectors")),
}
EMULATION = {
    "STRATEGY": "`strategy = eager`",
    "SPECIAL_VALUES_SUPPORT": "`special_values = nan`",
    "FIXEDPOINT_MANTISSA_CONTROL": "`mantissa_control = fixed`",
    "FIXEDPOINT_MAX_MANTISSA_BIT_COUNT": "`max_mantissa_bits = 39`",
    "FIXEDPOINT_MANTISSA_BIT_OFFSET": "`mantissa_bit_offset = -8`",
    "FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER": "the op's output `mantissa_bits(...)`",
}


def _table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _support(target, features):
    entry = TARGETS[target]
    if entry.unrestricted or any(set(features) <= x.features for x in entry.signatures.values()):
        return "yes"
    return "error" if "scale_d_out" in features else "outside"


def _attributes(rows):
    return _table(
        ["Attribute", "In IR", *(f"`{target}`" for target in SHOWN)],
        ([f"`{name}`", text, *(_support(x, needs) for x in SHOWN)] for name, (text, needs) in rows),
    )


def _signatures(target):
    groups = {}
    for signature, support in TARGETS[target].signatures.items():
        groups.setdefault(support, []).append(f"`{signature.a} x {signature.b} -> {signature.d}`")
    return _table(
        ["A x B -> D", "Features", "Limits"],
        (
            [
                "<br>".join(names),
                ", ".join(x for x in FEATURES if x in each.features),
                "; ".join(each.constraints()),
            ]
            for each, names in groups.items()
        ),
    )


def tables():
    return {
        "matmul": _attributes(MATMUL.items()),
        "emulation": _attributes(
            (name, (text, ("emulation",))) for name, text in EMULATION.items()
        ),
        "features": _table(["Feature", "Meaning"], ([f"`{x}`", y] for x, y in FEATURES.items())),
        **{target: _signatures(target) for target in SHOWN},
    }


def current(page):
    """The text that the page should have."""
    return re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{tables()[match[2]]}\n{match[3]}",
        (DOCS / page).read_text(),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for name in ("attributes.md", "targets.md"):
        (DOCS / name).write_text(current(name))
