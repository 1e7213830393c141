"""For each attribute of the matmul descriptor, problems whose results depend on it."""

from mublaslt_mlir.probe.problem import BLOCKS, Problem

E4M3, E5M2 = "f8E4M3FN", "f8E5M2"
C64, C128 = "complex<f32>", "complex<f64>"

F32 = Problem(n=24)
F16, BF16, F64 = (Problem(x, x, x, n=24) for x in ("f16", "bf16", "f64"))
INT8 = Problem("i8", "i8", "i32", n=24, k=40, transpose_b=True)
FP8 = Problem(E4M3, E4M3, "bf16", m=16, n=32, k=48, transpose_b=True)
FP8_OUT = FP8.but(d=E4M3)
BLOCKED = FP8.but(m=130, n=144, k=256)
BATCH = F32.but(batch=(3,))
GELU_AUX = F32.but(activation="gelu_tanh", aux="f32")
FP8_AUX = FP8_OUT.but(activation="gelu_tanh", aux=E4M3)
EACH = ("a", "b", "c", "bias", "alpha", "beta", "scale_a", "scale_b")
ACTIVATIONS = ("relu", "gelu_erf", "gelu_tanh")


def _aux(activation, element="f32"):
    return "i8" if "relu" in activation else element


CASES = {
    "COMPUTE_TYPE": [
        *(
            F32.but(compute=f"f32{x}")
            for x in ("", "_pedantic", "_fast_f16", "_fast_bf16", "_fast_tf32")
        ),
        *(F16.but(compute=x) for x in ("f16", "f16_pedantic", "f32")),
        *(F64.but(compute=x) for x in ("f64", "f64_pedantic")),
        *(INT8.but(compute=x) for x in ("i32", "i32_pedantic")),
    ],
    # The type of alpha and beta follows from the matrices'.
    "SCALE_TYPE": [
        each.but(c=each.d, alpha="host", beta="constant")
        for each in (F16, BF16, BF16.but(d="f32"), F64, INT8, INT8.but(d="f32"), INT8.but(d="i8"))
    ]
    + [Problem(x, x, x, c=x, alpha="constant", beta="constant") for x in (C64, C128)],
    "POINTER_MODE": [
        F32.but(c="f32", alpha=alpha, beta=beta)
        for alpha, beta in (
            ("host", "host"),
            ("device", "device"),
            ("device", "constant"),
            ("constant", "device"),
            ("vector", "host"),
            ("vector", "vector"),
        )
    ]
    + [F32.but(alpha="vector")],
    "TRANSA": [
        F32.but(transpose_a=True),
        F32.but(transpose_a=True, m=24, k=24),
        INT8.but(transpose_a=True, transpose_b=False),
        Problem(C64, C64, C64, transpose_a=True, conjugate=True),
    ],
    "TRANSB": [
        F32.but(transpose_b=True),
        F32.but(transpose_b=True, m=24, k=24),
        FP8.but(transpose_b=False),
        Problem(C128, C128, C128, transpose_b=True, conjugate=True),
    ],
    "FILL_MODE": [
        F32.but(m=24, fill_mode="lower"),
        F32.but(m=24, fill_mode="upper", c="f32", bias="f32"),
    ],
    "EPILOGUE": [
        *(F32.but(activation=x, nan=True) for x in ACTIVATIONS),
        *(BF16.but(activation=x, bias="bf16", c="bf16") for x in ACTIVATIONS),
        F64.but(activation="gelu_erf", bias="f64"),
        *(F32.but(activation=f"d{x}", aux=_aux(x), bias_grad="bias_grad") for x in ACTIVATIONS),
        *(F32.but(bias_grad=x, transpose_a=True) for x in ("bias_grad_a", "bias_grad_b")),
        *(BF16.but(bias_grad=x, transpose_b=True) for x in ("bias_grad_a", "bias_grad_b")),
    ],
    "BIAS_POINTER": [F32.but(bias="f32"), F16.but(bias="f16", m=24), BATCH.but(bias="f32")],
    "BIAS_BATCH_STRIDE": [
        BATCH.but(bias="f32", per_batch=EACH),
        BATCH.but(activation="drelu", aux="i8", bias_grad="bias_grad"),
    ],
    "EPILOGUE_AUX_POINTER": [
        *(F32.but(activation=x, aux=_aux(x), bias="f32") for x in ACTIVATIONS),
        *(BF16.but(activation=f"d{x}", aux=_aux(x, "bf16")) for x in ACTIVATIONS),
    ],
    "EPILOGUE_AUX_LD": [
        GELU_AUX.but(n=40),
        GELU_AUX.but(n=13),
        F32.but(activation="relu", aux="i8", n=136),
    ],
    "EPILOGUE_AUX_BATCH_STRIDE": [
        GELU_AUX.but(batch=(3,)),
        BATCH.but(activation="relu", aux="i8"),
        BATCH.but(activation="dgelu_tanh", aux="f32", per_batch=("a",)),
    ],
    "ALPHA_VECTOR_BATCH_STRIDE": [BATCH.but(alpha="vector", per_batch=EACH)],
    # The plan may change with it, but the result may not.
    "SM_COUNT_TARGET": [BF16.but(sm_count_target=1, m=160, n=192, k=128)],
    "A_SCALE_POINTER": [FP8.but(scale_a="scalar"), FP8.but(a=E5M2, scale_a="scalar", d="f32")],
    "B_SCALE_POINTER": [
        FP8.but(scale_b="scalar"),
        FP8.but(b=E5M2, scale_a="scalar", scale_b="scalar", bias="bf16", activation="relu"),
    ],
    "C_SCALE_POINTER": [FP8.but(c="bf16", scale_c="scalar"), FP8_OUT.but(c=E4M3, scale_c="scalar")],
    "D_SCALE_POINTER": [FP8_OUT.but(scale_d="scalar"), FP8_OUT.but(scale_d="scalar", bias="bf16")],
    "AMAX_D_POINTER": [
        FP8_OUT.but(amax_d=True, scale_d="scalar"),
        FP8.but(amax_d=True),
        FP8_OUT.but(amax_d=True, batch=(2,)),
    ],
    "EPILOGUE_AUX_DATA_TYPE": [
        BF16.but(activation="gelu_tanh", aux="f32"),
        FP8_AUX.but(aux="bf16"),
    ],
    "EPILOGUE_AUX_SCALE_POINTER": [FP8_AUX.but(scale_aux="scalar")],
    "EPILOGUE_AUX_AMAX_POINTER": [FP8_AUX.but(scale_aux="scalar", amax_aux=True, amax_d=True)],
    # It permits less precision, and on this data none is lost.
    "FAST_ACCUM": [FP8.but(fast_accum=True)],
    "BIAS_DATA_TYPE": [
        BF16.but(bias="f32"),
        F16.but(d="f32", bias="f16"),
        FP8.but(d="f32", bias="bf16"),
    ],
    "A_SCALE_MODE": [
        FP8.but(scale_a="vector"),
        FP8.but(scale_a="vector", scale_b="vector", m=32),
        *(BLOCKED.but(scale_a=x, scale_b=x.replace("x128", "")) for x in BLOCKS),
    ],
    "B_SCALE_MODE": [
        FP8.but(scale_a="scalar", scale_b="vector"),
        FP8.but(scale_a="vector", scale_b="vector", batch=(2,), per_batch=EACH),
        BLOCKED.but(scale_a="block128", scale_b="block128x128"),
    ],
    "C_SCALE_MODE": [BLOCKED.but(c=E4M3, scale_c=x) for x in ("block32", "block128x128")],
    "D_SCALE_MODE": [BLOCKED.but(d=E4M3, scale_d=x) for x in ("block16", "block128")],
    "EPILOGUE_AUX_SCALE_MODE": [FP8_AUX.but(n=64, scale_aux="block32")],
    "D_OUT_SCALE_POINTER": [FP8_OUT.but(n=64, scale_d_out="block32")],
    "D_OUT_SCALE_MODE": [BLOCKED.but(d=E4M3, scale_d_out=x) for x in ("block16", "block128")],
    "ALPHA_BATCH_STRIDE": [BATCH.but(alpha="device", per_batch=EACH)],
    "BETA_BATCH_STRIDE": [BATCH.but(c="f32", alpha="device", beta="device", per_batch=EACH)],
}
PROBLEMS = [(f"{name}-{i}", each) for name, cases in CASES.items() for i, each in enumerate(cases)]
