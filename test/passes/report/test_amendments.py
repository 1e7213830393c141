"""The pipeline's report describes the final calls, and the passes share one profile."""

import dataclasses

import pytest
from mlir import ir

import mublaslt_dialect
from corpus_cases import CASES
from mublaslt_dialect.errors import CompileError
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.report import Report
from mublaslt_passes.target import profiles, targets

STRICT_CUDA = {"target": "cuda", "numerics": "strict"}


def lower(source, **options):
    source = CASES[source].path.read_text() if source in CASES else source
    module = ir.Module.parse(source, mublaslt_dialect.new_context())
    report = Pipeline(**options).run(module.operation)
    assert "mublaslt.records" not in str(module)
    return report


def profile(folder, target, change):
    built_in = targets.capabilities(target)
    changed = dataclasses.replace(built_in, signatures=change(built_in.signatures))
    (folder / "device.json").write_text(profiles.to_json(changed))
    return {"target": target, "profile": str(folder / "device.json")}


def product(element, a="%a", c="%c", result="%d"):
    return (
        f"{result} = linalg.matmul ins({a}, %b : tensor<8x16x{element}>, tensor<16x32x{element}>) "
        f"outs({c} : !d) -> !d"
    )


FP8 = f"""
!d = tensor<8x32xf32>
func.func @main(%a: tensor<8x16xf8E4M3FN>, %b: tensor<16x32xf8E4M3FN>, %c: !d) -> !d {{
  {product("f8E4M3FN")}
  return %d : !d
}}"""
SIBLINGS = f"""
!d = tensor<8x32xf32>
!a = tensor<16x16xf8E4M3FN>
func.func @main(%a: !a, %b: tensor<16x32xf8E4M3FN>, %c: !d) -> !d {{
  %a0 = tensor.extract_slice %a[0, 0] [8, 16] [1, 1] : !a to tensor<8x16xf8E4M3FN>
  %a1 = tensor.extract_slice %a[8, 0] [8, 16] [1, 1] : !a to tensor<8x16xf8E4M3FN>
  {product("f8E4M3FN", "%a0", result="%d0")}
  {product("f8E4M3FN", "%a1", result="%d1")}
  %d = arith.mulf %d0, %d1 : !d
  return %d : !d
}}"""


def test_a_cast_that_strict_numerics_move_out_is_not_absorbed():
    (relaxed,) = lower("linear_relu_bf16", target="cuda")
    (strict,) = lower("linear_relu_bf16", **STRICT_CUDA)
    assert (relaxed.reason, relaxed.workarounds) == (None, ())
    assert relaxed.absorbed - strict.absorbed == {"cast_d"}
    assert strict.absorbed >= {"bias", "relu", "transpose_b"}
    assert (strict.reason, strict.detail) == ("strict_numerics", "moved out of the call: cast_d")
    assert "bf16 x bf16 -> f32" in strict.workarounds[0]
    assert (relaxed.types, strict.types) == (("bf16", "bf16", "bf16"), ("bf16", "bf16", "f32"))
    assert "None" not in strict.summary()


@pytest.mark.parametrize(("source", "count"), [(FP8, 1), (SIBLINGS, 2)], ids=["one", "joined"])
def test_every_record_of_a_call_loses_its_addend(source, count):
    assert ["c" in record.absorbed for record in lower(source, target="cuda")] == [True] * count
    found = [(record.absorbed, record.reason) for record in lower(source, **STRICT_CUDA)]
    assert found == [(set(), "strict_numerics")] * count


def test_a_product_that_ends_as_a_kernel_is_not_lowered(tmp_path):
    only_fp8 = profile(tmp_path, "cuda", lambda all_: {x: all_[x] for x in all_ if "f8" in x.a})
    (record,) = lower(FP8, numerics="strict", **only_fp8)
    assert (record.lowered, record.absorbed, record.reason) == (False, set(), "strict_numerics")
    assert "generated kernel" in record.detail
    assert record.types == ()


def test_the_compilers_emulation_leaves_the_epilogue_outside(tmp_path):
    def without_emulation(signatures):
        return {
            signature: dataclasses.replace(support, features=support.features - {"emulation"})
            for signature, support in signatures.items()
        }

    eager = "kind = bf16x9, strategy = eager"
    (by_library,) = lower("linear_relu", target="cuda", emulation=eager)
    (ours,) = lower("linear_relu", emulation=eager, **profile(tmp_path, "cuda", without_emulation))
    assert (by_library.absorbed, by_library.reason) == ({"transpose_b", "bias", "relu"}, None)
    assert (ours.lowered, ours.absorbed, ours.reason) == (True, {"transpose_b"}, "emulated")
    assert ours.detail == "moved out of the call: bias, relu"
    assert ours.types == ("bf16", "bf16", "f32")


@pytest.mark.parametrize(
    ("source", "options", "types"),
    [
        (FP8, {"target": "cuda"}, "f8E4M3FN x f8E4M3FN -> f32"),
        (FP8.replace("<8x", "<24x"), {"target": "musa"}, "f16 x f16 -> f32"),
        (FP8, {"target": "musa"}, "f32 x f32 -> f32"),
        (SIBLINGS, STRICT_CUDA, "f16 x f16 -> f32"),
        ("linear", {"target": "cuda", "numerics": "fast"}, "tf32 x tf32 -> f32"),
    ],
    ids=["as stored", "widened", "few rows", "legalized", "tf32"],
)
def test_the_table_has_the_types_that_are_multiplied(source, options, types):
    report = lower(source, **options)
    assert str(report).split("\n\n")[0].count(f"  {types}  ") == len(report) > 0


def test_a_dropped_emulation_is_a_workaround():
    (record,) = lower("linear", target="musa", emulation="kind = bf16x9")
    assert record.workarounds == ("musa lacks emulation: computed without it",)
    assert (record.absorbed, record.reason) == ({"transpose_b", "bias"}, None)


def test_require_and_the_file_see_the_final_calls(tmp_path):
    path = tmp_path / "report.json"
    assert lower(FP8, report=str(path), **STRICT_CUDA) == Report.from_json(path.read_text())
    with pytest.raises(CompileError, match=r"(?s)it is in 0.*moved out of the call: c"):
        lower(FP8, require="c", **STRICT_CUDA)


def test_a_compile_reads_its_profile_once(monkeypatch):
    calls, resolve = [], profiles._read
    monkeypatch.setattr(profiles, "_read", lambda *words: calls.append(words) or resolve(*words))
    lower("linear", target="musa")
    assert calls == [("musa", "")]


def test_the_positional_order_of_the_options_is_as_released():
    names = "target numerics emulation profile remarks report require entry frozen"
    assert [field.name for field in dataclasses.fields(Pipeline)][:9] == names.split()
