"""For each attribute, what would happen if it were ignored, and which test must then fail."""

import functools

import numpy as np

from mublaslt_mlir.probe.problem import DTYPES, UNWRITTEN

from . import test_emulation_attributes as emulation
from . import test_matmul_attributes as matmul


def _filled(value):
    return lambda problem, x: np.full(x.shape, value, np.float32).astype(x.dtype)


def _repeated(axis):
    """As with a stride of 0."""
    return lambda problem, x: np.broadcast_to(x.take([0], axis), x.shape).copy()


def _as_one_number(problem, x):
    return np.full_like(x, x.flat[0])


def _untransposed(problem, x):
    return np.ascontiguousarray(x.reshape(x.shape[::-1]).T)


def _as_type(element):
    def misread(problem, x):
        read = np.frombuffer(x.tobytes() * 4, DTYPES[element or problem.d])
        return np.nan_to_num(read[: x.size].astype(np.float32)).astype(x.dtype).reshape(x.shape)

    return misread


# The operand or result that the attribute describes, and what the library would make of it.
# One of the attribute's cases must then give a wrong result.
ARRAYS = {
    "SCALE_TYPE": ("alpha", _as_type("f32")),
    "POINTER_MODE": ("alpha", _as_one_number),
    "TRANSA": ("a", _untransposed),
    "TRANSB": ("b", _untransposed),
    "BIAS_POINTER": ("bias", _filled(0)),
    "BIAS_BATCH_STRIDE": ("bias", _repeated(-2)),
    "BIAS_DATA_TYPE": ("bias", _as_type(None)),
    "EPILOGUE_AUX_POINTER": ("aux", _filled(UNWRITTEN)),
    "EPILOGUE_AUX_LD": ("aux", _repeated(-2)),
    "EPILOGUE_AUX_BATCH_STRIDE": ("aux", _repeated(-3)),
    "EPILOGUE_AUX_DATA_TYPE": ("aux", _as_type(None)),
    "EPILOGUE_AUX_SCALE_POINTER": ("scale_aux", _filled(1)),
    "EPILOGUE_AUX_SCALE_MODE": ("scale_aux", _as_one_number),
    "EPILOGUE_AUX_AMAX_POINTER": ("amax_aux", _filled(UNWRITTEN)),
    "AMAX_D_POINTER": ("amax_d", _filled(UNWRITTEN)),
    "ALPHA_VECTOR_BATCH_STRIDE": ("alpha", _repeated(-2)),
    "ALPHA_BATCH_STRIDE": ("alpha", _repeated(-1)),
    "BETA_BATCH_STRIDE": ("beta", _repeated(-1)),
    "D_OUT_SCALE_POINTER": ("scale_d_out", _filled(UNWRITTEN)),
    "D_OUT_SCALE_MODE": ("scale_d_out", _as_one_number),
    **{f"{x.upper()}_SCALE_POINTER": (f"scale_{x}", _filled(1)) for x in "abcd"},
    **{f"{x.upper()}_SCALE_MODE": (f"scale_{x}", _as_one_number) for x in "abcd"},
}

# The fields of a problem that the library would not see. Here too a case must go wrong.
FIELDS = {"FILL_MODE": {"fill_mode": "full"}, "EPILOGUE": {"activation": ""}}

# No result depends on a hint, so its cases need only give it.
HINTS = {"SM_COUNT_TARGET": "sm_count_target = ", "FAST_ACCUM": "fast_accum"}

# A test, and a substitution that takes the attribute out of the IR which that test runs.
_EMULATION = r"emulation = #mublaslt.emulation<kind = \w+, strategy = eager[^>]*>"
TESTS = [
    ("COMPUTE_TYPE", matmul.test_the_compute_type_sets_the_precision, "f32_fast_bf16", "f32"),
    # The library knows BF16x9 as a compute type.
    ("COMPUTE_TYPE", emulation.test_bf16x9_builds_each_product_from_slices, _EMULATION, ""),
    ("TRANSC", matmul.test_c_is_never_transposed_but_a_view_of_it_may_be, "permute_c = [^>]*>", ""),
    (
        "EMULATION_DESCRIPTOR",
        emulation.test_the_descriptor_turns_emulation_on,
        ", strategy = eager[^>]*",
        "",
    ),
    ("STRATEGY", emulation.test_the_strategy_decides_whether_to_emulate, r", strategy = \w+", ""),
    (
        "SPECIAL_VALUES_SUPPORT",
        functools.partial(emulation.test_special_values_survive, control="fixed"),
        "special_values = all",
        "special_values = none",
    ),
    (
        "FIXEDPOINT_MANTISSA_CONTROL",
        emulation.test_mantissa_control_fits_the_bits_to_the_data_or_not,
        "mantissa_control = fixed, max_mantissa_bits = 39",
        "mantissa_control = dynamic",
    ),
    (
        "FIXEDPOINT_MAX_MANTISSA_BIT_COUNT",
        emulation.test_the_error_falls_as_the_bit_count_rises,
        r"max_mantissa_bits = \d+",
        "max_mantissa_bits = 55",
    ),
    (
        "FIXEDPOINT_MANTISSA_BIT_OFFSET",
        emulation.test_the_offset_moves_the_dynamic_bit_count,
        ", mantissa_bit_offset = -24",
        "",
    ),
    (
        "FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER",
        emulation.test_the_bit_count_is_reported,
        "return %new_d, %new_mantissa_bits",
        "return %new_d, %mantissa_bits",
    ),
]
