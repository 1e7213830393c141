"""The frameworks' settings decide which f32 products may use TF32."""

import jax
import jax.numpy as jnp
import pytest
import torch
import torch.nn.functional as F
from torch_checks import Compiled

import mublaslt_mlir as ml
from mublaslt_mlir.compiler.ingress.stablehlo import mark_precision
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities, Signature, Support


@pytest.fixture
def with_tf32(tmp_path):
    """The host library rounds to TF32 as a device does, if a profile lets it be asked to."""
    support = Support(frozenset({"batch", "bias", "relu", "tf32"}))
    capabilities = Capabilities("host", False, {Signature("f32", "f32", "f32"): support})
    (tmp_path / "profile.json").write_text(profiles.to_json(capabilities))
    return str(tmp_path / "profile.json")


@pytest.fixture
def restored():
    yield
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = True


def operand_types(report):
    return [record.types[0] for record in (*report, *report.convolutions)]


# TF32 rounds this to 1.
FINE = 1 + 2.0**-15


def test_a_model_follows_each_change_of_pytorchs_settings(with_tf32, restored):
    compiled = Compiled(lambda x, w: (x @ w).relu(), profile=with_tf32)
    matmul = torch.backends.cuda.matmul
    for change, expected in [
        (lambda: None, FINE),
        (lambda: torch.set_float32_matmul_precision("high"), 1),
        (lambda: torch.set_float32_matmul_precision("highest"), FINE),
        (lambda: setattr(matmul, "allow_tf32", True), 1),
        (lambda: setattr(matmul, "fp32_precision", "ieee"), FINE),
        (lambda: setattr(matmul, "fp32_precision", "tf32"), 1),
    ]:
        change()
        assert compiled(torch.full((32, 32), FINE), torch.eye(32))[0, 0] == expected


@pytest.mark.parametrize(("numerics", "expected"), [(None, "tf32"), ("default", "f32")])
def test_numerics_overrides_them_in_both_passes(with_tf32, restored, numerics, expected):
    torch.set_float32_matmul_precision("medium")
    compiled = Compiled(F.linear, profile=with_tf32, numerics=numerics)
    compiled(torch.ones(32, 24), torch.ones(40, 24, requires_grad=True)).sum().backward()
    assert operand_types(compiled.report) == [expected] * 2


@pytest.mark.parametrize(("allowed", "expected"), [(True, "tf32"), (False, "f32")])
def test_a_convolution_needs_cudnns_setting_too(with_tf32, restored, allowed, expected):
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.allow_tf32 = allowed
    compiled = Compiled(F.conv2d, profile=with_tf32)
    compiled(torch.ones(2, 24, 6, 6), torch.ones(32, 24, 1, 1))
    assert operand_types(compiled.report) == [expected]


@pytest.mark.parametrize(
    ("numerics", "allowed"),
    [("default", "011000"), ("fast", "111000"), ("strict", "000000")],
)
def test_each_jax_product_follows_its_precision(with_tf32, numerics, allowed):
    precisions = [None, "default", "high", "highest", ("high", "highest"), "F32_F32_F32"]

    def products(xs, w):
        return [jnp.dot(x, w, precision=p) for x, p in zip(xs, precisions, strict=True)]

    with jax.default_device(jax.devices("cpu")[0]):
        xs, w = [jnp.full((32, 32), FINE, jnp.float32)] * len(precisions), jnp.eye(32)
        results = ml.jit(products, profile=with_tf32, numerics=numerics)(xs, w)
    assert [float(y[0, 0]) for y in results] == [1 if x == "1" else FINE for x in allowed]


@pytest.mark.parametrize(
    ("numerics", "precision", "expected"),
    [("default", "tensorfloat32", "tf32"), ("fast", "highest", "f32")],
)
def test_attention_keeps_the_precision_of_its_products(with_tf32, numerics, precision, expected):
    def attention(q, k, v):
        return jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", q, k)) @ v

    with jax.default_device(jax.devices("cpu")[0]), jax.default_matmul_precision(precision):
        options = {"profile": with_tf32, "numerics": numerics}
        report = ml.explain(attention, *[jnp.ones((2, 24, 32))] * 3, options=options)
    assert ["attention" in record.absorbed for record in report] == [True, True]
    assert operand_types(report) == [expected] * 2


@pytest.mark.parametrize(
    ("algorithm", "allowed"),
    [("TF32_TF32_F32", True), ("TF32_TF32_F32_X3", False), ("BF16_BF16_F32_X6", False)],
)
def test_algorithms_that_jax_has_only_on_a_gpu(algorithm, allowed):
    traced = jax.jit(lambda x: jnp.dot(x, x, precision=algorithm)).trace(jnp.eye(4))
    module = traced.lower(lowering_platforms=("cuda",)).compiler_ir("stablehlo")
    dot, _return = module.body.operations[0].body.blocks[0].operations
    with module.context:
        mark_precision(dot)
    assert dot.attributes["mublaslt.allow_tf32"].value == allowed
