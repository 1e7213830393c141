"""The problems that prove each feature. A feature is tried with all that has passed before it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Set

from mublaslt_dialect.definitions import BACKWARD, FORWARD, GATED
from mublaslt_mlir.probe.problem import BLOCKS, Problem
from mublaslt_passes.target.needs import bias_feature
from mublaslt_passes.target.targets import Signature

Check = Callable[[Problem, Set[str]], Iterator[Problem]]

_FLOATS = ("f16", "bf16", "f32")
_BIASES = ("bias", "bias_f32", "bias_narrow", "bias_mixed")


def layouts(problem: Problem, k_innermost: bool) -> Iterator[Problem]:
    pairs = [(False, True)] if k_innermost else itertools.product((False, True), repeat=2)
    for transpose_a, transpose_b in pairs:
        yield problem.but(transpose_a=transpose_a, transpose_b=transpose_b)


def plain(problem: Problem) -> Iterator[Problem]:
    yield problem
    yield problem.but(alpha="constant", m=48, n=48, k=48, conjugate="complex" in problem.a)


def _is_real(problem: Problem) -> bool:
    return "complex" not in problem.d and not problem.d.startswith("i")


def is_quantized(problem: Problem) -> bool:
    return problem.a.startswith("f8") or (problem.a == "i8" and _is_real(problem))


def _other_types(problem: Problem) -> list[str]:
    """The types that C, a bias or aux may have besides D's."""
    return [x for x in _FLOATS if x != problem.d and _is_real(problem) and problem.d != "f64"]


def _bias_types(problem: Problem, feature: str) -> list[str]:
    signature = Signature(problem.a, problem.b, problem.d)
    types = _other_types(problem) + [problem.d] * (not problem.d.startswith("f8"))
    return [element for element in types if bias_feature(signature, element) == feature]


def _bias(feature: str, problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for element in _bias_types(problem, feature):
        # On a square result, a bias along the wrong axis is not refused.
        yield problem.but(bias=element, alpha="constant", m=problem.n)


def _biases(problem: Problem, passed: Set[str]) -> list[str]:
    return ["", *(x for name in _BIASES if name in passed for x in _bias_types(problem, name)[:1])]


def _activation(activation: str, problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for bias in _biases(problem, passed)[:2] if _is_real(problem) else ():
        # Aligned sizes get other kernels, which may treat NaN differently.
        for sized in (problem, problem.but(m=32, n=64, k=64)):
            yield sized.but(activation=activation, bias=bias, nan=True)


def _forward(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    biases = _biases(problem, passed)
    yield from (problem.but(bias=bias) for bias in biases[1:])
    for activation in (name for name in FORWARD if name in passed):
        yield problem.but(activation=activation, bias=biases[:2][-1])


def _with_aux(problem: Problem) -> Problem:
    return problem.but(aux=problem.d if problem.activation in GATED else "i8")


def _aux(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    trainable = {row.word for row in BACKWARD.values()}
    forward = [_with_aux(x) for x in _forward(problem, passed) if x.activation in trainable]
    yield from forward
    yield from (each.but(bias="") for each in forward)


def _backward(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for word, row in BACKWARD.items():
        if row.word in passed:
            yield _with_aux(problem.but(activation=word))


def _bias_grad(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    if "backward" in passed:
        yield from (each.but(bias_grad="bias_grad") for each in _backward(problem, passed))


def _bias_grad_ab(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for kind in ("bias_grad_a", "bias_grad_b") if problem.a in (*_FLOATS, "f64") else ():
        yield from layouts(problem.but(bias_grad=kind), k_innermost=False)


def _epilogues(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    yield from _forward(problem, passed)
    for name in ("aux", "backward", "bias_grad", "bias_grad_ab"):
        if name in passed:
            yield from itertools.islice(CHECKS[name](problem, passed), 2)


def _c(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    yield from (problem.but(c=problem.d, alpha=x, beta=x) for x in ("", "host"))


def _c_mixed(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for element in _other_types(problem):
        yield problem.but(c=element, beta="constant")


def _with_c(problem: Problem, passed: Set[str]) -> Problem:
    if "c" not in passed and "c_mixed" not in passed:
        return problem
    return problem.but(c=problem.d if "c" in passed else _other_types(problem)[0], beta="constant")


def _c_with_epilogue(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    if _with_c(problem, passed).c:
        yield from _epilogues(_with_c(problem, passed), passed)


def _richest(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    """The problem bare, and with the most that the call can also do."""
    yield problem
    yield from list(_forward(problem, passed))[-1:]


def _factors(alpha: str, beta: str, problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    yield from _richest(problem.but(alpha=alpha), passed)
    if _with_c(problem, passed).c:
        yield _with_c(problem, passed).but(alpha=alpha, beta=beta)
        yield _with_c(problem, passed).but(alpha="constant", beta=beta)


def _when(applies: Callable[[Problem], bool], *options: dict[str, object]) -> Check:
    def check(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
        for option in options if applies(problem) else ():
            yield from _richest(problem.but(**option), passed)

    return check


_when_quantized = functools.partial(_when, is_quantized)
_when_real = functools.partial(_when, lambda problem: _is_real(problem) and problem.d != "f64")


def _scale_d_out(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for mode in ("block16", "block32") if problem.d.startswith("f8") else ():
        yield problem.but(scale_d_out=mode)


def _scale_c(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    if problem.a.startswith("f8") and _with_c(problem, passed).c:
        yield _with_c(problem, passed).but(scale_c="scalar")


def _gelu_aux(problem: Problem, passed: Set[str]) -> list[Problem]:
    return [each for each in _aux(problem, passed) if each.aux != "i8" and "aux" in passed][:1]


def _aux_mixed(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for each, element in itertools.product(_gelu_aux(problem, passed), _other_types(problem)):
        yield each.but(aux=element)
        if "backward" in passed:
            yield each.but(aux=element, activation=f"d{each.activation}", bias="")


def _scale_aux(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for each in _gelu_aux(problem, passed) if problem.a.startswith("f8") else ():
        yield each.but(scale_aux="scalar", amax_aux=True)


def _compute(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    others = {"f32": ("f32_fast_f16", "f32_fast_bf16"), "f16": ("f16", "f16_pedantic")}
    pedantic = "i32" if problem.a == "i8" else "f64" if "f64" in problem.a else "f32"
    for compute in (f"{pedantic}_pedantic", *others.get(problem.a, ())):
        yield from _richest(problem.but(compute=compute), passed)


def _emulation(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    if kind := {"f32": "bf16x9", "f64": "fixed_point"}.get(problem.a):
        yield from _richest(problem.but(emulation=f"{kind},strategy=eager"), passed)


def _fill_mode(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    for mode in ("lower", "upper"):
        yield from _richest(problem.but(fill_mode=mode, m=problem.n), passed)


def _batch(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    batched = problem.but(batch=(3,))
    yield from (batched.but(per_batch=names) for names in (("a", "b"), ("a",), ("b",)))
    yield _with_c(batched, passed)
    yield _with_c(batched, passed).but(per_batch=("a", "b"))
    for name in ("device_alpha", "alpha_vector", "scale_ab", "scale_d", "amax", "fill_mode"):
        if name in passed:
            yield next(CHECKS[name](batched, passed))


def _batched_epilogue(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    if "batch" in passed:
        yield from _epilogues(problem.but(batch=(3,)), passed)


def _batch_vectors(problem: Problem, passed: Set[str]) -> Iterator[Problem]:
    names = ("a", "b", "c", "bias", "alpha", "beta")
    batched = problem.but(batch=(3,), per_batch=names)
    features = {"device_alpha", "alpha_vector", "beta_vector", "scale_vector", "scale_block"}
    for name in sorted(features & set(passed)) if "batch" in passed else ():
        for each in CHECKS[name](batched, set(passed) & {"c"}):
            constants = [x for x in ("alpha", "beta") if getattr(each, x) == "constant"]
            yield each.but(
                per_batch=(*(x for x in names if x not in constants), "scale_a", "scale_b")
            )
    if "batched_epilogue" in passed:
        yield from itertools.islice(_forward(batched, passed), 1)


_BLOCK_SIZES: dict[str, object] = {"m": 32, "n": 32, "k": 256}
CHECKS: dict[str, Check] = {
    "c": _c,
    "c_mixed": _c_mixed,
    **{name: functools.partial(_bias, name) for name in _BIASES},
    **{name: functools.partial(_activation, name) for name in FORWARD},
    "aux": _aux,
    "backward": _backward,
    "bias_grad": _bias_grad,
    "bias_grad_ab": _bias_grad_ab,
    "aux_mixed": _aux_mixed,
    "c_with_epilogue": _c_with_epilogue,
    "device_alpha": functools.partial(_factors, "device", "device"),
    "alpha_vector": functools.partial(_factors, "vector", "constant"),
    "beta_vector": functools.partial(_factors, "vector", "vector"),
    "scale_ab": _when_real({"scale_a": "scalar", "scale_b": "scalar"}, {"scale_b": "scalar"}),
    "scale_vector": _when_real({"scale_a": "vector", "scale_b": "vector"}),
    "scale_one_vector": _when_real(
        {"scale_b": "vector"}, {"scale_a": "vector", "scale_b": "scalar"}
    ),
    "scale_block": _when_quantized(*({"scale_a": x, "scale_b": x} | _BLOCK_SIZES for x in BLOCKS)),
    "scale_c": _scale_c,
    "scale_d": _when_quantized({"scale_d": "scalar"}),
    "scale_aux": _scale_aux,
    "scale_d_out": _scale_d_out,
    "amax": _when_real({"amax_d": True}),
    "fast_accum": _when_quantized({"fast_accum": True}),
    "compute": _compute,
    "tf32": _when(lambda problem: problem.a == "f32", {"compute": "f32_fast_tf32"}),
    "emulation": _emulation,
    "fill_mode": _fill_mode,
    "batch": _batch,
    "batched_epilogue": _batched_epilogue,
    "batch_vectors": _batch_vectors,
}
"""In the order in which they run. A check that yields nothing does not apply, and so fails."""
