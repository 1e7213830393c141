"""`jit` compiles a JAX function of pytrees. Take the gradient inside it."""

import jax
import numpy as np

import mublaslt_mlir as ml


def loss(layers: list[dict[str, jax.Array]], x: jax.Array) -> jax.Array:
    first, second = layers
    hidden = jax.nn.relu(x @ first["w"] + first["b"])
    return ((hidden @ second["w"] + second["b"]) ** 2).mean()


def random(*shape: int) -> jax.Array:
    return jax.numpy.asarray(np.random.default_rng(shape).normal(0, 0.2, shape), "float32")


layers = [{"w": random(32, 128), "b": random(128)}, {"w": random(128, 8), "b": random(8)}]
x = random(64, 32)

gradient = ml.jit(jax.grad(loss))
print(ml.explain(gradient, layers, x))

with jax.default_matmul_precision("highest"):
    expected = jax.jit(jax.grad(loss))(layers, x)
for ours, theirs in zip(*map(jax.tree.leaves, (gradient(layers, x), expected)), strict=True):
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
