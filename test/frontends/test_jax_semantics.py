"""`ml.jit` does what `jax.jit` does: its settings, types, effects, refusals and devices."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mublaslt_mlir as ml

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
W = np.arange(20, dtype=np.float32).reshape(4, 5) % 7
PRODUCT_FLOPS = 2 * 3 * 4 * 5


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def assert_same(actual, expected):
    assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), rtol=1e-5)


@pytest.mark.parametrize(
    "setting",
    [
        lambda: jax.enable_x64(True),
        lambda: jax.threefry_partitionable(False),
        lambda: jax.default_matmul_precision("F16_F16_F16"),
    ],
    ids=["x64", "threefry", "precision"],
)
def test_a_setting_that_changes_the_trace_gets_a_version_of_its_own(setting):
    traces = []

    def function(key, x, w):
        traces.append(None)
        return (x @ w).astype(float), jax.random.bits(key, (2,), jnp.uint32)

    arguments = jax.random.key(1), jnp.asarray(X * 1.0001), jnp.eye(4)
    ours, theirs = ml.jit(function), jax.jit(function)
    for _ in range(2):
        assert_same(ours(*arguments), theirs(*arguments))
        with setting():
            assert_same(ours(*arguments), theirs(*arguments))
    assert len(traces) == 4


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        (lambda: jax.numpy_rank_promotion("raise"), ValueError),
        (lambda: jax.numpy_dtype_promotion("strict"), ValueError),
        (lambda: jax.debug_nans(True), FloatingPointError),
    ],
    ids=["rank promotion", "type promotion", "NaN"],
)
def test_a_stricter_setting_refuses_a_function_that_has_run(setting, error):
    for jit in (jax.jit, ml.jit):
        function = jit(lambda x, w: jnp.sqrt(x @ w + jnp.arange(5)))
        function(X, W)
        with setting(), pytest.raises(error):
            function(X, W)


def test_under_disable_jit_python_sees_the_values():
    with jax.disable_jit():
        assert ml.jit(lambda x: 1 if x.sum() > 0 else 2)(jnp.asarray(X)) == 1


def test_weak_and_strong_scalars_get_versions_of_their_own():
    def function(x, factor):
        return x @ x.T * factor

    ours, x = ml.jit(function), jnp.asarray(X, jnp.bfloat16)
    for factor in (2.0, np.float32(2), np.float64(2), 2, True):
        assert_same(ours(x, factor), jax.jit(function)(x, factor))


@pytest.mark.parametrize("operands", ["float64", "float32", "bfloat16", "float16", "int8"])
def test_a_preferred_type_is_the_results_and_not_the_operands(operands):
    results = [jnp.float64, jnp.float32, jnp.bfloat16, jnp.float16]
    results += [jnp.bool_] * (operands != "int8")

    def function(x, w):
        return [lax.dot(x, w, preferred_element_type=each) for each in results]

    # In f16 the one would overflow and the other vanish, and 259 needs more bits than bf16 has.
    scale = 1 if operands in ("float16", "int8") else 2.0**30
    with jax.enable_x64(True):
        x = jnp.array([[259 * scale, 256 * scale]]).astype(operands)
        w = jnp.array([[1 / scale, 2 / scale], [-1 / scale, 0]]).astype(operands)
        assert_same(ml.jit(function)(x, w), jax.jit(function)(x, w))
        assert ml.explain(function, x, w).regions == 1


def test_precision_algorithms_cast_what_they_do_in_jax():
    names = ("F16_F16_F16", "BF16_BF16_F32", "BF16_BF16_F32_X3", "F32_F32_F32", "F64_F64_F64")

    def function(x, w):
        types = (jnp.float32, jnp.bfloat16)
        return [lax.dot(x, w, precision=p, preferred_element_type=t) for p in names for t in types]

    x, w = jnp.array([[2049.0, 2048.0], [259.0, 256.0]]), jnp.array([[1.0, 2.0], [-1.0, -2.0]])
    assert_same(ml.jit(function)(x, w), jax.jit(function)(x, w))
    assert ml.explain(function, x, w).uncompiled == ()


def test_refs_are_updated_in_order_around_compiled_products():
    def run(jit):
        closed, passed = jax.new_ref(jnp.ones((3, 5))), jax.new_ref(jnp.asarray(X))

        @jax.jit
        def double():
            closed[...] *= 2

        def function(passed, w):
            before = passed[...]
            passed[...] += 1
            closed[...] += before @ w
            double()
            return closed[...] @ w.T

        jitted = jit(function)
        return jitted, passed, [jitted(passed, W), jitted(passed, W), closed[...], passed[...]]

    jitted, passed, results = run(ml.jit)
    assert_same(results, run(jax.jit)[2])
    assert ml.explain(jitted, passed, W).lowered_flops == 2 * PRODUCT_FLOPS
    assert_same(passed[...], results[-1])


def test_a_ref_that_the_function_makes_stays_in_xla():
    def function(x, w):
        total = jax.new_ref(x @ w)
        total[...] += (x + 1) @ w
        return jax.freeze(total) @ w.T

    assert_same(ml.jit(function)(X, W), jax.jit(function)(X, W))
    report = ml.explain(ml.jit(function), X, W)
    assert (report.lowered_flops, report.total_flops) == (2 * PRODUCT_FLOPS, 3 * PRODUCT_FLOPS)


def test_callbacks_run_in_order_in_every_call():
    seen = []

    @ml.jit
    def function(x, w):
        jax.debug.callback(lambda x: seen.append(x.shape), x, ordered=True)
        jax.debug.callback(lambda y: seen.append(y.shape), x @ w, ordered=True)

    assert function(X, W) is function(X, W) is None
    jax.effects_barrier()
    assert seen == [(3, 4), (3, 5)] * 2


def test_a_custom_derivative_holds_in_a_closure_over_a_traced_value():
    @jax.custom_jvp
    def rounded(x):
        return jnp.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(*primals), *tangents))

    def gradient(jit):
        return jax.grad(lambda w: jit(lambda x: rounded(x @ w).sum())(X))(W)

    assert_same(gradient(ml.jit), gradient(jax.jit))


def test_a_version_made_under_an_outer_jit_serves_later_calls():
    w = W.copy()
    function = ml.jit(lambda x: x @ w)
    assert_same(jax.jit(lambda: function(X))(), jnp.asarray(X @ W))
    assert_same(function(X), jnp.asarray(X @ W))


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return X


def _a_ref_twice(jit):
    function, ref = jit(lambda a, b: a[...] @ b[...].T), jax.new_ref(jnp.asarray(X))
    function(ref, jax.new_ref(jnp.asarray(X)))
    function(ref, ref)


def _a_ref_that_is_closed_over(jit):
    ref = jax.new_ref(jnp.asarray(X))
    jit(lambda a: a[...] @ ref[...].T)(ref)


def _a_deleted_array(jit):
    x = jnp.array(X)
    x.delete()
    jit(jnp.matmul)(x, W)


REFUSED = {
    "no function": lambda jit: jit(3),
    "static position": lambda jit: jit(lambda x: x, static_argnums=1),
    "static name": lambda jit: jit(lambda x: x, static_argnames="y"),
    "array-like": lambda jit: jit(jnp.matmul)(ArrayLike(), W),
    "range": lambda jit: jit(lambda x: x)(range(3)),
    "masked array": lambda jit: jit(jnp.matmul)(np.ma.masked_less(X, 0), W),
    "huge integer": lambda jit: jit(lambda x: x)(2**40),
    "text result": lambda jit: jit(lambda x: "x")(X),
    "Ref result": lambda jit: jit(lambda x: jax.new_ref(x))(X),
    "algorithm": lambda jit: jit(lambda x, w: lax.dot(x, w, precision="TF32_TF32_F32"))(X, W),
    "Ref twice": _a_ref_twice,
    "Ref closed over": _a_ref_that_is_closed_over,
    "deleted": _a_deleted_array,
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_jax_refuses_is_refused(name):
    with pytest.raises((TypeError, ValueError, OverflowError, RuntimeError)) as refusal:
        REFUSED[name](jax.jit)
    with pytest.raises((refusal.type, ml.ArgumentError)):
        REFUSED[name](ml.jit)


def _product(x, w):
    return jnp.dot(x, w)


def _in_a_while_loop(x, w):
    return lax.while_loop(lambda y: y[0, 0] < 0, lambda y: y + x @ w, jnp.zeros((3, 5)))


def _in_a_custom_batching_rule(x, w):
    function = jax.custom_batching.custom_vmap(_product)
    function.def_vmap(lambda *_: None)
    return function(x, w)


def _exported(x, w):
    return jax.export.export(jax.jit(lambda x, w: jnp.sort(x @ w)))(X, W).call(x, w)


def _scaled(x, w):
    return lax.scaled_dot(x.astype(jnp.bfloat16), w.astype(jnp.bfloat16))


IN_XLA = {
    "scan": lambda x, w: lax.map(lambda row: jnp.sort(row @ w), x),
    "while": _in_a_while_loop,
    "cond": lambda x, w: lax.cond(x[0, 0] > 0, _product, lambda *_: jnp.zeros((3, 5)), x, w),
    "custom_vmap_call": _in_a_custom_batching_rule,
    "ragged_dot_general": lambda x, w: lax.ragged_dot(x, jnp.stack([w, w]), jnp.array([1, 2])),
    "scaled_dot": _scaled,
    "conv_general_dilated": lambda x, w: lax.conv(x[..., None], w.T[..., None], (1,), "VALID"),
}
RESULT = jax.ShapeDtypeStruct((3, 5), jnp.float32)
OPAQUE = {
    "call_exported": _exported,
    "ffi_call": lambda x, w: jax.ffi.ffi_call("mine", RESULT)(x, w),
    "pure_callback": lambda x, w: jax.pure_callback(np.matmul, RESULT, x, w),
}


@pytest.mark.parametrize("name", IN_XLA)
def test_a_product_that_stays_in_jax_counts_as_not_lowered(name):
    report = ml.explain(ml.jit(lambda x, w: (x @ w, IN_XLA[name](x, w))), X, W)
    assert [(op.operation, op.flops) for op in report.uncompiled if op.flops] == [
        (name, PRODUCT_FLOPS)
    ]
    assert (report.lowered_flops, report.total_flops) == (PRODUCT_FLOPS, 2 * PRODUCT_FLOPS)


@pytest.mark.parametrize("name", OPAQUE)
def test_a_custom_call_may_hold_a_product_so_not_all_counts_as_lowered(name):
    report = ml.explain(ml.jit(lambda x, w: (x @ w, OPAQUE[name](x, w))), X, W)
    assert [(op.operation, op.flops_known) for op in report.uncompiled] == [(name, False)]
    assert report.lowered_flops == PRODUCT_FLOPS < report.total_flops


def test_equal_products_are_all_lowered_or_all_not():
    twice = ml.jit(lambda x, w: (x @ w, x @ w))
    assert ml.explain(twice, X, W).lowered_flops == 2 * PRODUCT_FLOPS
    report = ml.explain(twice, X.astype(np.int32), W.astype(np.int32))
    assert (report.lowered_flops, report.total_flops) == (0, 2 * PRODUCT_FLOPS)


ON_TWO_DEVICES = """
import jax, jax.numpy as jnp, pytest
import mublaslt_mlir as ml
from mublaslt_mlir import probe

asked = []
probe.device_profile = lambda *device: asked.append(device) or ""
first, second = jax.devices()
x, constant = jnp.ones((2, 2)), jax.device_put(jnp.ones((2, 2)), first)
there = jax.device_put(x, second)
function = lambda a, b: (jnp.sort(a @ b @ constant) + a, b, 1.0)
results = ml.jit(function)(there, x)
assert [y.devices() for y in results] == [{second}] * 3 and (results[0] == 5).all()
assert asked == [("host", 1)], asked
ml.jit(function, profile="")(there, x)
assert len(asked) == 1
with jax.default_device(second):
    assert ml.jit(jnp.matmul)(*[jax.device_get(x)] * 2).devices() == {second}
with pytest.raises(ml.ArgumentError, match="incompatible devices"):
    ml.jit(function)(there, constant)
"""


def test_a_call_runs_on_its_arrays_device_with_that_devices_profile():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", ON_TWO_DEVICES], check=True, env=environment)
