"""Attention as people write it in JAX, and what only looks like it, against JAX's own results."""

import numpy as np
import pytest

import mublaslt_mlir as ml

jax = pytest.importorskip("jax")
jnp = jax.numpy

BATCH, HEADS, QUERIES, KEYS, DEPTH, WIDTH = 2, 4, 7, 9, 5, 3
ROWS, COLUMNS = np.arange(QUERIES)[:, None], np.arange(KEYS)


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def random(*shape, dtype=np.float32):
    return jnp.asarray(np.random.default_rng(shape).standard_normal(shape), dtype)


def operands(dtype=np.float32, queries=QUERIES, keys=KEYS, depth=DEPTH, width=WIDTH, batch=BATCH):
    q, k, v = ((queries, depth), (keys, depth), (keys, width))
    return random(batch, HEADS, *q, dtype=dtype), *(
        random(batch, HEADS, n + 1, d, dtype=dtype)[:, :, 1:] for n, d in (k, v)
    )


def report_of(function, *arguments, tolerance=1e-5):
    """Also checks the values."""
    jitted = ml.jit(function)
    found, expected = jitted(*arguments), jax.jit(function)(*arguments)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert ours.dtype == theirs.dtype
        wide = (np.asarray(each, np.float64) for each in (ours, theirs))
        np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)
    return ml.explain(jitted, *arguments)


def count(report):
    return sum("attention" in record.absorbed for record in report) / 2


def scores(q, k):
    return q @ k.mT * 0.4


def changed(change):
    return lambda q, k, v: jax.nn.softmax(change(scores(q, k))) @ v


def powers(s, axis=-1):
    return jnp.exp(s - s.max(axis, keepdims=True))


def divided_late(q, k, v):
    e = powers(scores(q, k))
    return (e @ v) / e.sum(-1, keepdims=True)


def divided_after_a_transpose(q, k, v):
    e = powers(scores(q, k))
    return jnp.einsum("bhqk,bhke->bqhe", e, v) * (1 / e.sum(-1)).mT[..., None] + 1


def guarded(lowest=-jnp.inf, peak_guard=0.0, total_guard=1.0, zero=0.0):
    def attend(q, k, v):
        s = jnp.where(ROWS - 1 > COLUMNS, scores(q, k), -jnp.inf)
        peak = s.max(-1, keepdims=True)
        e = jnp.exp(s - jnp.where(peak == lowest, peak_guard, peak))
        total = e.sum(-1, keepdims=True)
        return e / jnp.where(total == zero, total_guard, total) @ v

    return attend


def replaced_rows(number, test=jnp.all):
    def attend(q, k, v):
        s = jnp.where(ROWS - 1 > COLUMNS, scores(q, k), -jnp.inf)
        return jnp.where(test(s == -jnp.inf, -1, keepdims=True), number, jax.nn.softmax(s)) @ v

    return attend


def buckets():
    distance = jnp.abs(jnp.arange(KEYS) - jnp.arange(QUERIES)[:, None])
    far = 2 + (jnp.log(distance / 2 + 1e-3) / np.log(4) * 2).astype(jnp.int32)
    return jnp.where(distance < 2, distance, jnp.minimum(far, 3))


def distances():
    return jnp.arange(KEYS) - jnp.arange(QUERIES)[:, None]


def by_einsum(first, axis, second):
    def attend(q, k, v):
        return jnp.einsum(second, jax.nn.softmax(jnp.einsum(first, q, k), axis), v)

    return attend


SPELLINGS = {
    "plain": changed(lambda s: s),
    "keys first": by_einsum("bhqd,bhkd->kbqh", 0, "kbqh,bhke->ebhq"),
    "keys before queries": by_einsum("bhqd,bhkd->bhkq", 2, "bhkq,bhke->bqhe"),
    "values on the left": lambda q, k, v: v.mT @ jax.nn.softmax(k @ q.mT, -2),
    "one matrix": lambda q, k, v: jax.nn.softmax(q[0, 0] @ k[0, 0].T) @ v[0, 0],
    "one scaled matrix": lambda q, k, v: changed(jnp.abs)(
        q[0, 0], k[0, 0], v[0, 0] * v[0, 0, 0, 0]
    ),
    "one query": lambda q, k, v: jax.nn.softmax(k[0, 0] @ q[0, 0, 0]) @ v[0, 0],
    "shared keys": lambda q, k, v: jax.nn.softmax(q @ k[0, 0].T) @ v[0, 0],
    "shared queries": lambda q, k, v: jax.nn.softmax(q[0, 0] @ k.mT) @ v,
    "shared weights": lambda q, k, v: jax.nn.softmax(q[0, 0] @ k[0, 0].T) @ v,
    "repeated heads": lambda q, k, v: changed(jnp.abs)(
        q, *(jnp.repeat(x[:, :2], 2, 1) for x in (k, v))
    ),
    "tiled heads": lambda q, k, v: changed(jnp.abs)(
        q, *(jnp.tile(x[:, :2], (1, 2, 1, 1)) for x in (k, v))
    ),
    "divided late": divided_late,
    "divided after a transpose": divided_after_a_transpose,
    "guarded": guarded(),
    "guarded by other numbers": guarded(peak_guard=-5.0, total_guard=3.0),
    "zeroed rows": replaced_rows(0.0),
    "soft cap": changed(lambda s: 2 * jnp.tanh(s / 2)),
    "alibi": changed(lambda s: s + 2.0 ** -jnp.arange(1, 5)[:, None, None] * distances()),
    "window": changed(lambda s: jnp.where(jnp.abs(distances()) < 3, s, -1e30)),
    "blocks": changed(
        lambda s: jnp.where(jnp.arange(KEYS) // 3 == jnp.arange(QUERIES)[:, None] // 3, s, -1e9)
    ),
    "tril": changed(lambda s: s + jnp.triu(jnp.full((QUERIES, KEYS), -jnp.inf), 1)),
    "clipped": changed(lambda s: jnp.clip(s, -1, 1)),
    "compared": changed(lambda s: jnp.where(s > 0, s, 0.1 * s)),
    "table": changed(lambda s: s + random(HEADS, 15)[:, distances() + 6]),
    "buckets": changed(lambda s: s + random(4, HEADS)[buckets()].transpose(2, 0, 1)),
    "run-time scale": lambda q, k, v: jax.nn.softmax(q @ k.mT / v[0, 0, 0, 0]) @ v,
    "scale of each head": lambda q, k, v: jax.nn.softmax(q @ k.mT * v[0, :, :1, :1]) @ v,
    "residual": lambda q, k, v: changed(jnp.abs)(q, k, v) * 2 + q[..., :WIDTH],
    "bias and relu": lambda q, k, v: jax.nn.relu(changed(jnp.abs)(q, k, v) + v[0, 0, 0]),
    "gelu": lambda q, k, v: jax.nn.gelu(changed(jnp.abs)(q, k, v) + v[0, 0, 0]),
    "scaled values": lambda q, k, v: changed(jnp.abs)(q * 3, k / 2, v * k[0, 0, 0, :WIDTH]),
    "summed": lambda q, k, v: changed(jnp.abs)(q, k, v).sum(1),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_fused(name):
    assert count(report_of(SPELLINGS[name], *operands())) == 1


def test_one_attention_may_feed_another():
    def twice(q, k, v):
        x = divided_late(q, k, k).transpose(1, 0, 2, 3)
        return changed(jnp.abs)(x, x, x)

    assert count(report_of(twice, *operands())) == 2


def test_a_product_serves_one_attention_only():
    def nested(q, k, v):
        return jax.nn.softmax(changed(jnp.abs)(q, k, v)) @ k[..., :WIDTH, :]

    assert count(report_of(nested, *operands())) == 1


LENGTHS = np.array([5, 7], np.int32)
OPTIONS = {
    "causal": {"is_causal": True, "scale": 0.3},
    "window": {"local_window_size": (2, 1)},
    "mask and bias": {
        "mask": (ROWS > COLUMNS)[None, None],
        "bias": np.sin(ROWS * COLUMNS, dtype="f"),
    },
    "lengths": {"query_seq_lengths": LENGTHS, "key_value_seq_lengths": LENGTHS + 1},
}


@pytest.mark.parametrize(
    ("name", "dtype", "groups", "tolerance"),
    [
        ("causal", "bfloat16", 2, 3e-2),
        ("window", "float32", 1, 1e-5),
        ("mask and bias", "float32", 4, 1e-5),
        ("lengths", "float32", 2, 1e-5),
    ],
)
def test_dot_product_attention(name, dtype, groups, tolerance):
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, **OPTIONS[name])

    q, k, v = (x.transpose(0, 2, 1, 3) for x in operands(dtype, width=DEPTH))
    assert (
        count(report_of(attend, q, k[:, :, :groups], -v[:, :, :groups], tolerance=tolerance)) == 1
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("widened", [False, True])
def test_a_row_of_the_lowest_number_weighs_its_keys_alike(dtype, widened):
    def attend(q, k, v, mask):
        s = scores(q, k) + mask
        return jax.nn.softmax(s.astype("float32") if widened else s).astype(dtype) @ v

    mask = jnp.where(ROWS - 1 > COLUMNS, 0, jnp.finfo(dtype).min).astype(dtype)
    q, k, v = operands(dtype)
    mask = jnp.broadcast_to(mask, (BATCH, HEADS, QUERIES, KEYS))
    np.testing.assert_allclose(
        np.asarray(ml.jit(attend)(q, k, v, mask)[:, :, 0], np.float64),
        np.asarray(v, np.float64).mean(2),
        atol=1e-2,
    )
    assert count(ml.explain(attend, q, k, v, mask)) == 1


def test_masks_that_overflow_f16_together_hide_their_keys():
    def attend(q, k, v, of_rows, of_columns):
        return jax.nn.softmax(scores(q, k) + (of_rows + of_columns)) @ v

    masks = (np.float16(-65504) * hidden for hidden in (ROWS < 2, COLUMNS < 4))
    assert (
        count(report_of(attend, *operands("float16"), *map(jnp.asarray, masks), tolerance=3e-3))
        == 1
    )


def shifted(s):
    return s - s.max(-1, keepdims=True)


def shares(e):
    return e / e.sum(-1, keepdims=True)


SOFTMAXES = {
    "base 2": lambda s: shares(jnp.exp2(shifted(s) * np.log2(np.e))),
    "base 2, scaled first": lambda s: shares(jnp.exp2(shifted(s * np.log2(np.e)))),
    "temperature": lambda s: shares(jnp.exp(shifted(s) / 3)),
    "negated maximum": lambda s: shares(jnp.exp(-s.max(-1, keepdims=True) + s)),
    "log-softmax": lambda s: jnp.exp(jax.nn.log_softmax(s)),
    "two maxima": lambda s: jax.nn.softmax(shifted(s)),
}


@pytest.mark.parametrize("name", SOFTMAXES)
def test_a_softmax_is_fused_and_keeps_its_masked_rows(name):
    def attend(q, k, v, mask):
        return SOFTMAXES[name](scores(q, k) + mask) @ v

    hidden = np.where(ROWS == 0, -np.inf, np.finfo("float32").min)
    mask = jnp.asarray(np.where(ROWS - 1 > COLUMNS, 0, hidden), "float32")
    assert count(report_of(attend, *operands(), mask)) == 1


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (lambda s: shares(jnp.exp(shifted(s) * 2)), "scaled up"),
        (lambda s: shares(jnp.exp(shifted(s) * -0.5)), "not a score less the maximum"),
        (lambda s: jax.nn.softmax(s, where=ROWS > COLUMNS), "masked or guarded"),
        (lambda s: powers(s) / (powers(2 * s).sum(-1, keepdims=True)), "divisor"),
        # In a row of the lowest number, each of these weights is 1.
        (lambda s: jnp.exp(s - jax.nn.logsumexp(s, -1, keepdims=True)), "not an exponential over"),
    ],
    ids=["cold", "negated", "where", "another sum", "logsumexp"],
)
def test_the_report_says_what_is_not_a_softmax(weights, words):
    report = report_of(lambda q, k, v: weights(scores(q, k)) @ v, *operands())
    assert (count(report), report[0].reason) == (0, "attention_form")
    assert words in report[0].detail


def weights_returned(q, k, v):
    weights = jax.nn.softmax(scores(q, k))
    return weights @ v, weights


def total_returned(q, k, v):
    e = powers(scores(q, k))
    total = e.sum(-1, keepdims=True)
    return e @ v / total, total


def normalised(power=powers, total=lambda e: e.sum(-1, keepdims=True)):
    def attend(q, k, v):
        e = power(scores(q, k))
        return e / total(e) @ v

    return attend


def divided_by_another_row(q, k, v):
    e = powers(scores(q, k))
    return (e @ v) / e.sum(-1, keepdims=True)[:, :, ::-1]


def dropout(q, k, v):
    return jnp.where(v[..., 0][:, :, None] > 0, jax.nn.softmax(scores(q, k)) * 2, 0) @ v


NEAR_MISSES = {
    "weights returned": (weights_returned, "weights_needed"),
    "total returned": (total_returned, "weights_needed"),
    "scores as values": (lambda q, k, v: jax.nn.softmax(s := scores(q, k)) @ s, "weights_needed"),
    "gradient": (jax.grad(lambda *x: (SPELLINGS["plain"](*x) ** 2).sum()), "weights_needed"),
    "dropout": (dropout, "attention_form"),
    "over the queries": (lambda q, k, v: jax.nn.softmax(scores(q, k), -2) @ v, "attention_form"),
    "no maximum": (normalised(jnp.exp), "attention_form"),
    "maximum of all": (normalised(lambda s: jnp.exp(s - s.max())), "attention_form"),
    "minimum": (normalised(lambda s: jnp.exp(s - s.min(-1, keepdims=True))), "attention_form"),
    "sum of others": (normalised(total=lambda e: e[..., 1:].sum(-1)[..., None]), "attention_form"),
    "sum over heads": (normalised(total=lambda e: e.sum(1, keepdims=True)), "attention_form"),
    "sum plus one": (normalised(total=lambda e: e.sum(-1)[..., None] + 1), "attention_form"),
    "divided by another row": (divided_by_another_row, "attention_form"),
    "symmetric scores": (changed(lambda s: s + s.mT), "attention_form"),
    "guard of another peak": (guarded(lowest=0.0), "attention_form"),
    "guard of another total": (guarded(zero=1.0, total_guard=2.0), "attention_form"),
    "rows of ones": (replaced_rows(1.0), "attention_form"),
    "partly masked rows": (replaced_rows(0.0, jnp.any), "attention_form"),
}


SQUARE = ("scores as values", "over the queries", "symmetric scores")


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_says_why_it_is_not_fused(name):
    function, reason = NEAR_MISSES[name]
    report = report_of(function, *operands(queries=KEYS if name in SQUARE else QUERIES))
    assert not count(report)
    assert report[0].reason == reason and report[0].remedy


UNRELATED = {
    "exponential": lambda q, k, v: jnp.exp(scores(q, k)) @ v,
    "silu": lambda q, k, v: jax.nn.silu(scores(q, k)) @ v,
    "softmax": lambda q, k, v: jax.nn.softmax(scores(q, k)),
    "router": lambda q, k, v: (jax.nn.softmax(q @ k.mT)[..., :1] * q) @ v[0, 0, :5],
    "classifier": jax.grad(lambda q, k, v: jax.nn.log_softmax(scores(q, k))[..., 0].sum()),
}


@pytest.mark.parametrize("name", UNRELATED)
def test_a_product_before_another_exponential_keeps_its_own_reason(name):
    report = report_of(UNRELATED[name], *operands())
    assert not count(report)
    assert not {record.reason for record in report} & {"attention_form", "weights_needed"}


def test_f64_is_not_fused():
    with jax.enable_x64():
        report = report_of(SPELLINGS["plain"], *operands(np.float64), tolerance=1e-12)
    assert (count(report), report[0].reason) == (0, "attention_types")


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn"])
def test_8_bit_keys_and_values_stay_right(dtype):
    def attend(q, k, v):
        return changed(jnp.abs)(q, k.astype("float32"), v.astype("float32"))

    q, k, v = operands()
    assert count(report_of(attend, q, k.astype(dtype), v.astype(dtype))) == 1
