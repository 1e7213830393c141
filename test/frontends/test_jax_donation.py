"""`donate_argnums`, and the updates of a cache that it makes cheap."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mublaslt_mlir as ml

SHAPE = 2, 3, 300, 8
UPDATES = [
    lambda c, k, at: c.at[:, :, at[0]].set(k),
    lambda c, k, at: c.at[:, :, at[0]].set(k, mode="clip"),
    lambda c, k, at: c.at[jnp.arange(2), :, at].set(k),
    lambda c, k, at: c.at[1, 1:, at, :4].set(k[:, 1:, 4:]),
    lambda c, k, at: c.at[:, :, 5:9:2, 3].set(k[..., :2]),
    lambda c, k, at: c.at[0, :, at[0]].set(k[0]).at[1, :, at[1]].set(0.5),
    lambda c, k, at: jax.lax.dynamic_update_slice(c, k[:, None], (0, 1, at[0], 0)),
    lambda c, k, at: jax.vmap(lambda *x: jax.lax.dynamic_update_slice_in_dim(*x, 1))(
        c, k[:, :, None], at
    ),
]


def random(*shape):
    return jnp.array(np.random.default_rng(shape).integers(-9, 9, shape), jnp.float32)


def assert_same(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def step(cache, x, at):
    cache = cache.at[at].set(x @ jnp.eye(8))
    return cache, cache @ x


@pytest.mark.parametrize("target", ["host", "musa-sim"])
def test_a_donated_cache_is_updated_where_it_lies(target, monkeypatch):
    def update(caches, x, weight, at):
        return [each(c, x @ weight, at) for each, c in zip(UPDATES, caches, strict=True)]

    made, load = [], ml.Function._start
    monkeypatch.setattr(ml.Function, "_start", lambda *a: made.append(a[0]) or load(*a))
    compiled = ml.jit(update, donate_argnums=0, target=target)
    for at in ([7, 299], [-1, -300], [300, 4], [-301, 2**31 - 1]):
        caches, inputs = [random(*SHAPE) + 0 for _ in UPDATES], (random(2, 3, 5), random(5, 8))
        expected = jax.block_until_ready(jax.jit(update)(caches, *inputs, jnp.array(at)))
        addresses = [each.unsafe_buffer_pointer() for each in caches]
        results = compiled(caches, *inputs, jnp.array(at))
        assert [each.unsafe_buffer_pointer() for each in results] == addresses
        assert all(each.is_deleted() for each in caches)
        assert_same(results, expected)
    assert made[-1].counters()["scratch_bytes"] < results[0].nbytes / 4
    report = ml.explain(compiled, results, *inputs, jnp.array(at))
    assert report.regions == 1 and not report.uncompiled, report


def test_memory_that_numpy_holds_is_not_written():
    compiled, x = ml.jit(step, donate_argnames="cache"), random(8)
    expected, cache = step(random(64, 8), x, 3), random(64, 8) + 0
    view, plain = np.asarray(cache), np.array(cache)
    assert_same(compiled(cache, x, 3), expected)
    assert_same(compiled(x=x, at=3, cache=plain), expected)
    assert_same((view, plain), (np.asarray(random(64, 8)),) * 2)


def test_an_array_is_not_written_while_something_needs_it():
    def function(weight, cache, x):
        new, scores = step(cache, x, 3)
        return weight - jnp.outer(x, x) @ weight, new, jnp.sort(scores) @ cache

    inputs = random(8, 8) + 0, random(64, 8) + 0, random(8)
    expected = jax.block_until_ready(function(*inputs))
    compiled = ml.jit(function, donate_argnums=(0, 1))
    assert_same(jax.jit(lambda: compiled(*inputs))(), expected)
    assert not any(each.is_deleted() for each in inputs)
    # From JAX 0.11, an array on the CPU that a trace has closed over cannot be donated.
    inputs = [each + 0 for each in inputs]
    assert_same(compiled(*inputs), expected)
    assert inputs[0].is_deleted() and not inputs[2].is_deleted()


def test_a_donated_array_may_also_be_closed_over():
    start, x = random(8, 8) + 0, random(8, 8)

    def train(weight, x):
        return weight @ x + start

    expected = jax.block_until_ready(train(train(start, x), x))
    compiled = ml.jit(train, donate_argnums=0)
    assert_same(compiled(compiled(start, x), x), expected)
    assert start.is_deleted()


def test_what_xla_runs_gets_the_donation_too():
    cache = random(64, 8) + 0
    address = cache.unsafe_buffer_pointer()
    result = ml.jit(lambda c: c.at[2].add(1), donate_argnums=0)(cache)
    assert cache.is_deleted() and result.unsafe_buffer_pointer() == address


def test_a_static_argument_cannot_be_donated():
    with pytest.raises(ml.ArgumentError, match=r"both static_argn.* and donate_argn"):
        ml.jit(step, static_argnums=2, donate_argnums=2)
