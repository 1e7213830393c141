"""Whatever a profile lacks, the result is the same, and the library is not asked for it."""

import numpy as np
import pytest
from mlir import ir

import mublaslt_dialect
import mublaslt_mlir as ml
from conformance.cases import BATCH, BF16, F16, F32, F64, FP8, INT8, PROBLEMS
from conformance.ir_text import run, source_of, verify
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.target import profiles
from mublaslt_passes.target.needs import gaps, signature_of
from mublaslt_passes.target.targets import TARGETS, Capabilities, Signature, Support
from mublaslt_passes.transforms.legalize import Legalize


def legalized(source, target):
    module = ir.Module.parse(source, mublaslt_dialect.new_context())
    Legalize(target=target).run(module.operation)
    module.operation.verify()
    return module, [op.opview for op in walk(module.operation, {"mublaslt.matmul"})]


def profile_of(folder, signatures):
    path = folder / "profile.json"
    path.write_text(profiles.to_json(Capabilities("host", False, signatures)))
    return path


@pytest.mark.parametrize(("target", "kind"), [("musa", "tensor"), ("cuda", "memref")])
def test_nothing_that_the_target_lacks_is_left(target, kind):
    for name, problem in PROBLEMS:
        if not problem.scale_d_out:
            _module, ops = legalized(source_of(problem, problem.inputs(), kind), target)
            assert not any(gaps(op, TARGETS[target]) for op in ops), name


@pytest.mark.parametrize(
    ("problem", "signature"),
    [
        (F16, ("f16", "f16", "f32")),
        (BF16.but(d="f32"), ("f32", "f32", "f32")),
        (FP8, ("f16", "f16", "f32")),
        (INT8.but(k=1024), ("f16", "f16", "f32")),
        (INT8.but(k=1025), ("f16", "f16", "f32")),
        (F64, None),
    ],
)
def test_refused_types_take_the_cheapest_exact_route(problem, signature):
    _module, ops = legalized(source_of(problem, problem.inputs()), "musa")
    assert [signature_of(op) for op in ops] == ([signature] if signature else [])


@pytest.mark.parametrize("problem", [F16, BATCH.but(per_batch=("a",))], ids=["cast", "flattened"])
def test_the_epilogue_stays_in_the_call_where_it_can(problem):
    problem = problem.but(bias=problem.d, activation="gelu_erf")
    _module, (op,) = legalized(source_of(problem, problem.inputs()), "musa")
    assert (str(op.epilogue), op.d.type.rank) == ("bias, gelu_erf", 2)
    verify(problem, dynamic=True, target="musa-sim", profile="")


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(
    "problem",
    [
        F32.but(activation="relu", aux="i8", n=133, bias="f32", nan=True),
        F32.but(activation="drelu", aux="i8", bias_grad="bias_grad", batch=(2,)),
        F32.but(activation="dgelu_erf", aux="f32", alpha="vector", beta="device", c="f32"),
        BF16.but(activation="gelu_tanh", aux="bf16", fill_mode="lower", m=24),
        BF16.but(bias_grad="bias_grad_a", transpose_a=True),
        INT8.but(c="i32", alpha="constant", beta="host"),
    ],
    ids=["mask", "drelu", "dgelu", "triangle", "sums", "int8"],
)
def test_a_library_with_only_a_plain_f32_product_serves(tmp_path, problem, kind):
    bare = {Signature("f32", "f32", "f32"): Support(frozenset({"batch"}), k_innermost=True)}
    _, function = verify(problem, kind=kind, dynamic=True, profile=profile_of(tmp_path, bare))
    assert function.counters()["kernel_launches"] > 0


def test_k_is_innermost_whatever_the_strides_of_the_arguments(tmp_path):
    bare = {Signature("f32", "f32", "f32"): Support(frozenset(), k_innermost=True)}
    problem = F32.but(transpose_b=True)
    a, b = problem.inputs().values()
    function = ml.compile(source_of(problem, problem.inputs()), profile=profile_of(tmp_path, bare))
    for orders in ("CC", "CF", "FC", "FF"):
        found = function(*map(np.asarray, (a, b), (None, None), orders), problem.outputs()["d"])
        np.testing.assert_allclose(found, a @ b.T, rtol=1e-5, atol=1e-5)
        (instance,) = function._instances.values()
        (site,) = instance.matmuls()
        assert site["problem"].endswith("f32, B transposed"), orders
        assert (site["route"] == "direct") == (orders == "CC")


def test_permutations_and_broadcasts_are_followed(tmp_path):
    problem = F32.but(batch=(2, 3), c="f32", bias="f32", transpose_b=True)
    inputs = problem.inputs()
    inputs["b"], inputs["c"] = inputs["b"][:, :1], inputs["c"][:1, :, :1]
    order = (1, 2, 0, 3)
    stored = {x: y.transpose(np.argsort(order)) if x != "bias" else y for x, y in inputs.items()}
    extra = [f"permute_{name} = array<i64: 1, 2, 0, 3>" for name in "abc"]
    bare = {Signature("f32", "f32", "f32"): Support(frozenset({"batch"}))}
    for signatures in (bare, {}):
        results, _ = run(problem, stored, extra=extra, profile=profile_of(tmp_path, signatures))
        assert mismatch(problem, inputs, results) == ""


@pytest.mark.parametrize(("numerics", "result"), [("default", "bf16"), ("strict", "f32")])
def test_strict_numerics_avoid_a_library_that_rounds_before_the_epilogue(numerics, result):
    problem = BF16.but(bias="bf16")
    module = ir.Module.parse(source_of(problem, problem.inputs()), mublaslt_dialect.new_context())
    Legalize(target="cuda", numerics=numerics).run(module.operation)
    (op,) = walk(module.operation, {"mublaslt.matmul"})
    assert signature_of(op.opview).d == result and op.opview.epilogue.bias
    relied_on = [name.value for name in module.operation.attributes["mublaslt.capabilities"]]
    assert relied_on == [f"bf16 x bf16 -> {result}", f"bf16 x bf16 -> {result}: bias"]


@pytest.mark.parametrize(("numerics", "operand"), [("default", "f8E4M3FN"), ("strict", "f16")])
def test_strict_numerics_avoid_the_short_sums_of_fp8_units(numerics, operand):
    module = ir.Module.parse(source_of(FP8, FP8.inputs()), mublaslt_dialect.new_context())
    Legalize(target="cuda", numerics=numerics).run(module.operation)
    (op,) = walk(module.operation, {"mublaslt.matmul"})
    assert signature_of(op.opview).a == operand
