"""The converted IR bears the report out, on exported programs."""

import collections

import pytest
from mlir import ir

import mublaslt_dialect
from corpus_cases import CASES
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.ir.traversal import walk

CONTRACTIONS = ("linalg.matmul", "linalg.batch_matmul", "linalg.vecmat", "linalg.conv_2d_nchw_fchw")
SMALL = [name for name in CASES if not name.startswith("minilm")]


def converted(name, **options):
    module = ir.Module.parse(CASES[name].path.read_text(), mublaslt_dialect.new_context())
    report = ConvertLinalgToMublaslt(**options).run(module.operation)
    module.operation.verify()
    return module, report


def names_in(call):
    """What a call does, in the report's words."""
    epilogue = call.epilogue
    present = {
        **{name: getattr(call, name) for name in ("transpose_a", "transpose_b")},
        **{name: getattr(call, name) is not None for name in ("c", "alpha", "beta", "bias")},
        **{name: getattr(call, name) is not None for name in ("scale_a", "scale_b", "aux")},
        "bias_grad": epilogue.bias_grad,
        (epilogue.activation or "").replace("dgelu_tanh", "dgelu"): epilogue.activation,
    }
    return {name for name, is_there in present.items() if is_there}


def multiplies_and_sums(op):
    body = [inner.operation.name for inner in op.regions[0].blocks[0].operations]
    return "reduction" in str(op.attributes["iterator_types"]) and "arith.mulf" in body


@pytest.mark.parametrize("name", CASES)
def test_the_ir_bears_the_report_out(name):
    module, report = converted(name)
    manifest, ops = CASES[name].manifest, walk(module.operation)
    assert [record.lowered for record in report] == [True] * manifest["contractions"]
    records = [*report, *report.convolutions]
    claimed = collections.Counter(item for record in records for item in record.absorbed)
    assert not collections.Counter(manifest["absorbs"]) - claimed

    calls = [MatmulOp(op) for op in ops if op.name == "mublaslt.matmul"]
    assert len(calls) == len(records)
    done = collections.Counter(item for call in calls for item in names_in(call))
    unseen = ("cast_a", "cast_b", "cast_d", "permute_d")
    assert done == {item: count for item, count in claimed.items() if item not in unseen}

    left = collections.Counter(op.name for op in ops)
    assert not any(left[contraction] for contraction in CONTRACTIONS)
    assert not any(multiplies_and_sums(op) for op in ops if op.name == "linalg.generic")
    assert not left["math.erf"]
    if claimed["gelu_tanh"] and not name.startswith("gpt2"):
        assert not left["math.tanh"]
    for op in ops:
        is_dead = len(op.results) and not any(True for x in op.results for _ in x.uses)
        assert not (is_dead and op.name.startswith("linalg.") and len(op.regions)), op


@pytest.mark.parametrize("name", [name for name in SMALL if name.startswith("linear")])
def test_a_whole_layer_leaves_nothing_but_input_casts(name):
    module, (record,) = converted(name)
    computing = {op.name for op in walk(module.operation) if op.name.startswith("linalg.")}
    assert bool(computing) == (record.reason is not None or name == "linear_autocast")


@pytest.mark.parametrize(
    "name", ["bert_layer", "bert_layer_eager_dynamic_keeplinear", "gpt2_layer"]
)
def test_attention_heads_need_no_transposes(name):
    module, _ = converted(name)
    assert not walk(module.operation, {"linalg.transpose"})


@pytest.mark.parametrize(("target", "numerics"), [("cuda", "fast"), ("musa", "strict")])
def test_every_target_lowers_what_it_has_types_for(target, numerics):
    for name in SMALL:
        _, report = converted(name, target=target, numerics=numerics)
        assert all(record.lowered for record in report) != (target == "musa" and "f64" in name)


def test_a_gradient_that_reuses_the_parts_of_gelu_fuses_both_ways():
    _, report = converted("jax_mlp_grad")
    assert report[0].absorbed >= {"bias", "gelu_tanh", "aux"}
    assert any("dgelu" in record.absorbed for record in report)


@pytest.mark.parametrize(
    "coefficient", ["0.621000468", "-0.0268538129", "-88.7228394", "1.297720e+01"]
)
def test_an_expansion_with_one_wrong_number_is_not_erf(coefficient):
    source = CASES["jax_mlp_gelu_exact"].path.read_text()
    assert coefficient in source
    source = source.replace(coefficient, f"{float(coefficient) * 1.001:.8e}")
    module = ir.Module.parse(source, mublaslt_dialect.new_context())
    record = ConvertLinalgToMublaslt().run(module.operation)[0]
    assert (record.absorbed, record.reason) == ({"bias"}, "unknown_epilogue")
