"""A scan's body, gathers, and the gradients of both a stack of layers and its GELU."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core
from test_jax_jit import _device, assert_same, check, random  # noqa: F401

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.jaxprs import loops
from mublaslt_mlir.frontends.jaxprs.placement import default_device
from mublaslt_mlir.frontends.jaxprs.stablehlo import to_linalg


def assert_one_region(report):
    assert (report.regions, report.uncompiled) == (1, ())
    assert report.lowered_flops == report.total_flops > 0, report


def layer(x, weights):
    """A transformer's, on heads of 4."""
    normal = jax.nn.standardize(x)
    q, k, v = jnp.split((normal @ weights["qkv"]).reshape(*x.shape[:2], -1, 4), 3, 2)
    x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    hidden = jax.nn.gelu(jax.nn.standardize(x) @ weights["up"] + weights["bias"])
    return x + hidden @ weights["down"], x.mean()


def stacked_weights(count):
    shapes = {"qkv": (8, 24), "up": (8, 20), "bias": (20,), "down": (20, 8)}
    return {name: random(count, *shape) / 4 for name, shape in shapes.items()}


def test_scanned_layers_fuse_as_unrolled_ones_do():
    def model(table, weights, tokens):
        return jax.lax.scan(layer, table[tokens], weights)

    tokens = jnp.array([[3, 0, 10, 3, -1], [7, 99, 1, 2, 5]])
    report = check(model, random(11, 8), stacked_weights(3), tokens)
    assert_one_region(report)
    assert {"attention", "gelu_tanh", "bias"} <= {x for each in report for x in each.absorbed}


def test_the_gradient_of_scanned_layers():
    def loss(weights, x):
        y, means = jax.lax.scan(layer, x, weights)
        return jnp.mean(y**2) + means @ means

    assert_one_region(check(jax.value_and_grad(loss), stacked_weights(3), random(2, 5, 8)))


@pytest.mark.parametrize("approximate", [True, False])
def test_a_gelu_and_its_gradient_are_epilogues(approximate):
    def loss(weights, x):
        for up, bias, down in zip(weights["up"], weights["bias"], weights["down"], strict=True):
            x = x + jax.nn.gelu(jax.nn.standardize(x) @ up + bias, approximate) @ down
        return jnp.mean(x**2)

    report = check(jax.value_and_grad(loss), stacked_weights(2), random(2, 5, 8))
    forward = {"bias", "gelu_tanh" if approximate else "gelu_erf", "aux"}
    # cuBLASLt has only the tanh form.
    count = 2 if approximate or default_device().platform == "cpu" else 0
    assert sum(forward <= each.absorbed for each in report) == count, report
    assert sum({"dgelu", "bias_grad"} <= each.absorbed for each in report) == count, report


def recurrence(w, h, xs, reverse=False):
    def step(state, x):
        new, old, count, seen = state
        h = jnp.tanh(new @ w + old / 2 + x[count - 2] * offsets)
        return (h, new, count + 1, seen | (x > 2)), (h, count, h > 0, 1.5, x)

    offsets = jnp.arange(7.0)
    return jax.lax.scan(step, (h, h, 0, h > 9), xs, reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_recurrence_with_state_of_several_kinds(reverse):
    inputs = random(7, 7) / 9, random(3, 7), random(300, 3, 7)
    assert_one_region(check(functools.partial(recurrence, reverse=reverse), *inputs))


def test_the_loop_runs_on_a_device(musa):
    inputs = random(7, 7) / 9, random(3, 7), random(5, 3, 7)
    closed = jax.make_jaxpr(recurrence)(*inputs)
    marked = closed.replace(jaxpr=closed.jaxpr.replace(eqns=loops.with_marked_loops(closed.eqns)))
    function = ml.compile(to_linalg(core.jaxpr_as_fun(marked), closed.in_avals, {}), musa, "main")
    results = function(*map(np.asarray, inputs))
    assert_same(list(map(jnp.asarray, results)), jax.tree.leaves(recurrence(*inputs)))


def test_nested_scans_maps_and_counted_loops():
    def run(ws, x):
        def block(h, w):
            return jax.lax.fori_loop(0, 3, lambda i, h: jnp.tanh(h @ w + i), h), None

        return jax.lax.scan(block, x, ws)[0], jax.lax.map(lambda w: x @ w, ws[:1])

    assert_one_region(check(run, random(4, 6, 6) / 3, random(5, 6)))


def test_two_scans_of_the_same_arrays_and_equal_work_after_them():
    def run(ws, x):
        first = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w) + jnp.exp(x), None), x, ws)[0]
        second = jax.lax.scan(lambda h, w: (h @ w / 2, None), x, ws)[0]
        return first, second + jnp.exp(x)

    assert_one_region(check(run, random(4, 6, 6) / 3, random(5, 6)))


@pytest.mark.parametrize(
    ("rows", "steps", "cached", "unrolls"),
    [(128, 3, 896, True), (127, 3, 1, False), (128, 4, 1, False), (128, 3, 897, False)],
)
def test_a_body_that_needs_xla_is_unrolled_if_that_pays(rows, steps, cached, unrolls, monkeypatch):
    monkeypatch.setattr(loops, "MOST_UNROLLED_STEPS", 3)

    def run(ws, x):
        def step(state, w):
            return (jnp.sort(state[0] @ w), state[1] + 1), state[0][0]

        return jax.lax.scan(step, (x, jnp.zeros((cached, 256))), ws, reverse=True)

    report = check(run, random(steps, 256, 256) / 16, random(rows, 256), tolerance=1e-4)
    assert report.lowered_flops == unrolls * report.total_flops
    assert all("sort" in f"{op.operation} {op.reason}" for op in report.uncompiled)


def test_gathers_keep_jaxs_rules_for_an_index_out_of_range():
    def run(x, w, i):
        y = x @ w
        return [
            *(y[i], y[:, i], y[i, i], y[i[:, :1], 1:3], (y > 0)[i], jnp.take(y, i, 0)),
            *(y.at[i].get(mode="clip"), y.at[i].get(mode="fill", fill_value=7)),
            jnp.take_along_axis(y[:2], i, 1),
            jax.vmap(lambda row, place: row[place])(y[:2], i),
            jax.vmap(lambda start: jax.lax.dynamic_slice(y, (start, 1), (2, 3)))(i[0]),
            y[i[0, 0]],
        ]

    indices = jnp.array([[4, -1, 0, 99], [2, 2, -99, 5]])
    assert_one_region(check(run, random(5, 7), random(7, 6), indices))
