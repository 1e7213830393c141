"""Attention in linalg that no framework's export has, and all that the corpus has."""

import numpy as np
import pytest
from attention_programs import Case
from mlir import ir
from written_op import attended

import mublaslt_dialect
import mublaslt_mlir as ml
from corpus_cases import CASES
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.kernels.attention.fuse import FuseAttention
from mublaslt_passes.pipeline import Pipeline

Q, K, S = "tensor<?x4xf32>", "tensor<?x4xf32>", "tensor<?x?xf32>"
ROWS = "tensor<?xf32>"


def elementwise(name, out, body, whole, of_rows=None):
    """`body` makes %t of %x, an element of `whole`, and of %r, its row's one of `of_rows`."""
    of_type = {"%zs": S, "%zo": Q}[out]
    maps = ["i, j", *["i"] * bool(of_rows), "i, j"]
    more = (f", {of_rows}", f", {ROWS}", ", %r: f32") if of_rows else ("", "", "")
    return f"""
    {name} = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
        {", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)}]}}
        ins({whole}{more[0]} : {of_type}{more[1]}) outs({out} : {of_type}) {{
    ^bb0(%x: f32{more[2]}, %old: f32):
      {body}
      linalg.yield %t : f32
    }} -> {of_type}"""


SOFTMAX = f"""
    %p = linalg.softmax dimension(1) ins(%s : {S}) outs(%zs : {S}) -> {S}
    %o = linalg.matmul ins(%p, %v : {S}, {K}) outs(%zo : {Q}) -> {Q}"""
DIVIDED_LATE = f"""
    %lowest = arith.constant 0xFF800000 : f32
    %low = tensor.splat %lowest[%m] : {ROWS}
    %zr = tensor.splat %zero[%m] : {ROWS}
    %peak = linalg.reduce {{ arith.maximumf }} ins(%s : {S}) outs(%low : {ROWS}) dimensions = [1]
    {elementwise("%e", "%zs", "%d = arith.subf %x, %r : f32 %t = math.exp %d : f32", "%s", "%peak")}
    %total = linalg.reduce {{ arith.addf }} ins(%e : {S}) outs(%zr : {ROWS}) dimensions = [1]
    %sums = linalg.matmul ins(%e, %v : {S}, {K}) outs(%zo : {Q}) -> {Q}
    {elementwise("%o", "%zo", "%t = arith.divf %x, %r : f32", "%sums", "%total")}"""


def repeated(change="%t = arith.addf %x, %zero : f32", ending=SOFTMAX):
    """Each round's result is the next one's queries."""
    return f"""
    func.func @main(%first: {Q}, %k: {K}, %v: {K}, %table: {ROWS}, %rounds: index) -> {Q} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %m = tensor.dim %first, %c0 : {Q}
      %n = tensor.dim %k, %c0 : {K}
      %last = scf.for %round = %c0 to %rounds step %c1 iter_args(%q = %first) -> {Q} {{
        %zs = tensor.splat %zero[%m, %n] : {S}
        %zo = tensor.splat %zero[%m] : {Q}
        %raw = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
            affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
            ins(%q, %k : {Q}, {K}) outs(%zs : {S}) -> {S}
        {elementwise("%s", "%zs", change, "%raw")}
        {ending}
        scf.yield %o : {Q}
      }}
      return %last : {Q}
    }}"""


def operands(queries, keys, entries=1):
    random = np.random.default_rng(0)
    shapes = (queries, 4), (keys, 4), (keys, 4), entries
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def expected(q, k, v, rounds, bias=0.0):
    for _ in range(rounds):
        (q,) = attended(q[None], k[None], v[None], bias)
    return q


def parsed(source):
    return ir.Module.parse(source, mublaslt_dialect.new_context())


def fused_before_the_conversion(source):
    module = parsed(source)
    FuseAttention().run(module.operation)
    assert module.operation.verify()
    assert walk(module.operation, {"mublaslt.attention"})
    assert not walk(module.operation, {"linalg.softmax", "linalg.reduce"})
    return str(module)


@pytest.mark.parametrize("is_early", [False, True], ids=["converted", "early"])
@pytest.mark.parametrize("ending", [SOFTMAX, DIVIDED_LATE], ids=["softmax", "late"])
def test_in_a_loop_with_any_number_of_keys(ending, is_early):
    source = repeated(ending=ending)
    if is_early:
        function = ml.compile(fused_before_the_conversion(source))
    else:
        function = ml.compile(source, require="attention:2")
    for sizes in ((5, 7), (1, 1), (0, 3), (70, 70)):
        *arrays, table = operands(*sizes)
        np.testing.assert_allclose(function(*arrays, table, 2), expected(*arrays, 2), atol=2e-5)
    # A sum over no keys is 0, which the late division divides by 0.
    empty = np.full((3, 4), 0 if ending is SOFTMAX else np.nan)
    np.testing.assert_array_equal(function(*operands(3, 0), 1), empty)


def test_an_exponential_of_base_2():
    ending = DIVIDED_LATE.replace("math.exp", "math.exp2")
    function = ml.compile(repeated(ending=ending), require="attention:2")
    q, k, v, table = operands(5, 7)
    wanted = expected(q * np.log(2), k, v, 1)
    np.testing.assert_allclose(function(q, k, v, table, 1), wanted, atol=1e-5)


BIAS_BY_DISTANCE = f"""
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %ahead = arith.subi %j, %i : index
    %distance = math.absi %ahead : index
    %bias = tensor.extract %table[%distance] : {ROWS}
    %t = arith.addf %x, %bias : f32"""


def test_a_table_that_is_read_beside_the_scores_keeps_its_check():
    function = ml.compile(repeated(BIAS_BY_DISTANCE), require="attention:2")
    *arrays, table = operands(5, 7, 7)
    bias = table[abs(np.arange(7) - np.arange(5)[:, None])]
    np.testing.assert_allclose(function(*arrays, table, 1), expected(*arrays, 1, bias), atol=1e-5)
    with pytest.raises(ml.Error, match="out of range"):
        function(*arrays, table[:6], 1)


def test_a_check_of_the_scores_is_not_fused_away():
    change = """%is_number = arith.cmpf ord, %x, %x : f32
        cf.assert %is_number, "a score is NaN"
        %t = arith.addf %x, %zero : f32"""
    function, arrays = ml.compile(repeated(change)), operands(5, 7)
    assert function.report[0].reason == "attention_form"
    arrays[0][2] = np.nan
    with pytest.raises(ml.Error, match="a score is NaN"):
        function(*arrays, 1)


@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("axis", "bijde")
def test_an_axis_of_one_element_or_none(axis, size):
    case = Case(**({"b": 2, "i": 5, "j": 7, "d": 3, "e": 4} | {axis: size}), change="causal")
    function, (q, k, v) = ml.compile(case.source), case.inputs()
    mask = np.triu(np.full((case.i, case.j), -np.inf), 1)
    wanted = attended(q[:, 0, 0] * case.scale, k[:, 0], v[:, 0], mask)
    np.testing.assert_allclose(function(q, k, v)[:, 0, 0], wanted, atol=1e-5)
    is_fused = "attention" in function.report[0].absorbed
    assert is_fused == (size == 1 and axis in "bie")


def test_strict_numerics_are_the_reason():
    report = ml.compile(Case(5, 7).source, numerics="strict").report
    assert [record.reason for record in report] == ["strict_numerics", None]


def lowered_until(name, last_pass):
    module = parsed(CASES[name].path.read_text())
    with module.context, module.operation.location:
        for step in Pipeline().steps():
            step.run(module.operation)
            if step.name == last_pass:
                return module
    raise AssertionError(f"there is no pass {last_pass}")


MODELS = ("bert_layer", "gpt2", "jax_attention", "llama", "minilm", "sdpa", "vit")


@pytest.mark.parametrize("name", [x for x in CASES if x.startswith(MODELS) and "grad" not in x])
def test_every_attention_of_the_corpus_is_fused(name):
    module = lowered_until(name, FuseAttention.name)
    assert len(walk(module.operation, {"mublaslt.attention"})) == (6 if "minilm" in name else 1)
    # What is left is Llama's SiLU.
    assert len(walk(module.operation, {"math.exp", "linalg.softmax"})) == ("llama" in name)
    for op in walk(module.operation, {"mublaslt.attention"}):
        assert all(1 in mask.type.shape[-2:] for mask in op.opview.extras)


@pytest.mark.parametrize(("name", "count"), [("bert_layer", 4), ("llama_layer", 8), ("sdpa", 1)])
def test_masks_and_transposes_take_no_kernel_of_their_own(name, count):
    module = lowered_until(name, "mublaslt-outline-kernels")
    assert len(walk(module.operation, {"mublaslt.launch"})) == count


def test_a_gradient_needs_the_weights():
    reasons = {record.reason for record in ml.compile(CASES["jax_attention_grad"].path).report}
    assert "weights_needed" in reasons and "attention_form" not in reasons
