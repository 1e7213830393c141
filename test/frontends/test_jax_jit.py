import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.jaxprs import legality


@pytest.fixture(autouse=True, params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def _device(request):
    with jax.default_device(jax.devices(request.param)[0]), jax.default_matmul_precision("highest"):
        yield


def random(*shape):
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape), jnp.float32)


def layers(*widths):
    return [{"w": random(k, n) / 3, "b": random(n)} for k, n in itertools.pairwise(widths)]


def mlp(parameters, x):
    first, second = parameters
    return jax.nn.gelu(x @ first["w"] + first["b"]) @ second["w"] + second["b"]


def loss(parameters, x, y):
    return jnp.mean((mlp(parameters, x) - y) ** 2)


def assert_same(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert isinstance(ours, jax.Array)
        assert (ours.dtype, ours.shape, ours.devices()) == (
            theirs.dtype,
            theirs.shape,
            theirs.devices(),
        )
        np.testing.assert_allclose(*(np.float64(x) for x in (ours, theirs)), tolerance, tolerance)


def check(function, *args, tolerance=1e-5):
    jitted = ml.jit(function)
    assert_same(jitted(*args), jax.jit(function)(*args), tolerance)
    return ml.explain(jitted, *args)


@pytest.mark.parametrize("sizes", [(5, 7, 13, 11), (8, 8, 8, 8)])
def test_an_mlp(sizes):
    report = check(mlp, layers(*sizes[1:]), random(*sizes[:2]))
    assert [record.absorbed for record in report] == [{"bias", "gelu_tanh"}, {"bias"}]
    assert f"test_jax_jit.py:{inspect.getsourcelines(mlp)[1] + 2}" in report[0].location


def test_its_gradient():
    report = check(jax.value_and_grad(loss), layers(7, 13, 11), random(5, 7), random(5, 11))
    assert [record.lowered for record in report] == [True] * 5
    assert (report.regions, report.uncompiled) == (1, ())


def test_every_imported_op():
    def function(x, w):
        y = x @ w
        size, above = jnp.abs(y) + 0.5, y > 0
        odd = y.at[:].get() * jnp.where(jnp.arange(4) == 1, jnp.nan, 1)
        return [
            [f(y) for f in (jnp.exp, jnp.tanh, jnp.sin, jnp.cos, jnp.square, jax.nn.sigmoid)],
            [f(size) for f in (jnp.log, jnp.sqrt, jax.lax.rsqrt, jax.lax.erf, jax.lax.erfc)],
            [f(odd, y.T[0, :1]) for f in (jnp.maximum, jnp.minimum, jnp.not_equal, jnp.less)],
            [y <= 1, y >= 1, above & ~(y > 1), above | (y < -1), jnp.isfinite(odd), -y / size**3],
            [odd.max(1), odd.min(0), y.sum(), jax.nn.softmax(y), above.astype(jnp.int32)],
            [jnp.concatenate(jnp.split(y, 2, 1)), y[1:5:2].reshape(-1), y[:1].squeeze(0) - 1],
            [f(y) for f in (jnp.expm1, jnp.sign, jnp.floor, jnp.ceil, jnp.flip, jax.nn.softplus)],
            [size**y, jnp.log1p(size * 1e-9) * 1e9, jax.lax.clamp(-0.5, odd, 0.5)],
            [y[above[0].astype(int)], jax.lax.dynamic_slice(y, (above.sum(), -1), (2, 2))],
            [jnp.pad(y, (1, 2)), jax.lax.pad(y, y[0, 0], [(-1, 2, 1), (2, -1, 0)])],
            jax.grad(lambda y: jnp.sum(y * y + jax.lax.stop_gradient(y)))(y),
        ]

    inputs = random(5, 7), random(7, 4) / 3
    assert check(function, *inputs).uncompiled == ()
    assert legality.stablehlo_ops(jax.jit(function).lower(*inputs).as_text()) >= legality.IMPORTED


def test_ops_without_a_linalg_form_go_to_xla():
    def function(table, w, tokens, key):
        hidden = jnp.sort(table[tokens] @ w) + jax.random.normal(key, (4, 7))
        looped, _ = jax.lax.scan(lambda h, _: (jnp.sort(h @ w), None), hidden, length=2)
        return jax.checkpoint(lambda h: (h @ w).sum())(looped)

    inputs = random(9, 7), random(7, 7) / 3, jnp.array([1, 4, 4, 8]), jax.random.key(0)
    report = check(jax.grad(function, (0, 1)), *inputs, tolerance=1e-4)
    assert {"scan", "sort", "scatter-add"} <= {op.operation for op in report.uncompiled}
    assert 0 < report.lowered_flops < report.total_flops


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_attention_with_rotated_and_shared_heads_is_one_region(dtype):
    """In bf16, JAX's attention names an algorithm for its product."""

    def attention(x):
        angles = jnp.arange(5)[:, None, None] / 100 ** (jnp.arange(0, 8, 2) / 8)
        even, odd = x[..., ::2], x[..., 1::2]
        q = jnp.concatenate([even * jnp.cos(angles), odd * jnp.sin(angles)], -1).astype(dtype)
        return jax.nn.dot_product_attention(q, q[:, :, :2], x[:, :, 2:], is_causal=True).mean()

    tolerance = 1e-5 if dtype == jnp.float32 else float(jnp.finfo(dtype).eps)
    x = random(2, 5, 4, 8).astype(dtype)
    report = check(jax.value_and_grad(attention), x, tolerance=tolerance)
    assert (report.regions, report.uncompiled) == (1, ())


def test_a_reduction_over_no_axis_is_compiled():
    def function(x):
        y = x @ x.T
        return jnp.mean(y.sum()), y.max(()), jnp.any(y[0, 0] > 0)

    assert check(function, random(5, 7)).uncompiled == ()


def test_results_from_numbers_stay_weakly_typed():
    def function(w, rate, step):
        return w @ w * rate, rate * 0.5, step + 1, 1.0

    inputs = random(3, 3), 0.1, 0
    results = ml.jit(function)(*inputs)
    assert [x.aval for x in results] == [x.aval for x in jax.jit(function)(*inputs)]
    assert (jnp.ones(2, jnp.bfloat16) * results[1]).dtype == jnp.bfloat16


def test_bf16_accumulates_in_f32():
    ones = jnp.ones((1, 512), jnp.bfloat16)
    assert ml.jit(lambda x: x @ x.T)(ones).item() == 512


def test_static_arguments_keywords_constants_and_retracing():
    traces, w = [], random(7, 3)

    def function(x, activation, *, scale, unused=None):
        traces.append(x.shape)
        return {"y": activation(x @ w) * scale, "x": x, "none": None, "one": 1.0}

    jitted, reference = (wrap(function, static_argnames="activation") for wrap in (ml.jit, jax.jit))
    calls = [(5, jnp.tanh, 2.0), (5, jnp.tanh, 3.0), (5, jnp.sin, 3.0), (6, jnp.sin, 3.0)]
    actual = [jitted(np.asarray(random(m, 7)), f, scale=s, unused=w) for m, f, s in calls]
    assert len(traces) == 3
    assert_same(actual, [reference(random(m, 7), f, scale=s) for m, f, s in calls])


def test_under_a_transformation_it_is_traced_through():
    inputs = layers(7, 13, 11), random(5, 7), random(5, 11)
    assert_same(jax.grad(ml.jit(loss))(*inputs), jax.grad(loss)(*inputs))
    x = inputs[1]
    closure = jax.grad(lambda w: ml.jit(lambda x: (x @ w).sum())(x))(random(7, 3))
    assert_same(closure, jax.grad(lambda w: (x @ w).sum())(random(7, 3)))


@pytest.mark.filterwarnings("default:mublaslt leaves")
def test_a_failure_to_compile_falls_back_and_says_so(monkeypatch):
    def faulty(source, **options):
        raise ml.CompileError("out of luck")

    monkeypatch.setattr(ml, "compile", faulty)
    with pytest.warns(RuntimeWarning, match="out of luck"):
        report = check(jnp.matmul, random(5, 7), random(7, 3))
    assert (report.lowered_flops, report.total_flops) == (0, 210)


def test_bad_arguments():
    x = random(2, 2)
    with pytest.raises(ml.ArgumentError, match="static_argnums"):
        ml.jit(lambda x, name: x)(x, "relu")
    with pytest.raises(ml.ArgumentError, match="hashable"):
        ml.jit(lambda x, sizes: x, static_argnums=1)(x, [1])
    with pytest.raises(ml.Error, match="sloppy"):
        ml.jit(jnp.matmul, numerics="sloppy")(x, x)
