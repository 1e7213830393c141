"""Programs that torch-mlir or a peer gets wrong, or cannot take."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_checks import Compiled, assert_same, check, check_gradients, results_and_gradients

import mublaslt_mlir as ml
from mublaslt_mlir.compiler import worker
from mublaslt_mlir.frontends.pytorch.emit import to_linalg


@torch.no_grad()
def test_a_linear_with_two_dynamic_axes():
    linear = nn.Linear(7, 11)
    compiled = Compiled(linear, dynamic=True)
    for shape in [(2, 3, 7), (5, 9, 7)]:
        x = torch.randn(shape)
        assert_same(compiled(x), linear(x))
    assert len(compiled.graphs) == 1
    compiled.assert_matmuls_lowered()


@pytest.mark.parametrize("after", [lambda y: y.cumsum(2), lambda y: y + 1], ids=["alone", "fused"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("kind", ["group", "layer"])
def test_a_norm_of_16_bit_data_with_f32_parameters(kind, layout, after):
    """PyTorch traces its statistics in another type than it computes them in."""
    norm = nn.GroupNorm(2, 6) if kind == "group" else nn.LayerNorm(5)
    # Around 100, a mean in bf16 would spoil the gradients.
    x = (torch.randn(3, 6, 4, 5) * 2 + 100).bfloat16().contiguous(memory_format=layout)
    inputs = [x.requires_grad_()]

    def function(x):
        return after(norm(x))

    def in_f32(x):
        return after(norm(x.float()).bfloat16())

    actual, expected = (
        results_and_gradients(each, inputs, norm.parameters())
        for each in (Compiled(function), in_f32)
    )
    assert_same(actual, expected, 2e-2)


def test_a_dynamic_size_that_is_one_broadcasts():
    def function(x, y, w):
        return (x[: x.shape[0] // 4] + y) @ w

    check(function, torch.randn(5, 7), torch.randn(6, 7), torch.randn(7, 3), dynamic=True)


def test_dynamic_sizes_that_pass_through_floats():
    def function(x, w):
        rows, y = x.shape[0], x @ w
        capacities = math.ceil(rows * 1.25 / 4), int(rows**0.5), round(rows / 2), (rows + 3) // 4
        return [y[:size] / size for size in capacities]

    compiled = Compiled(function, dynamic=True)
    for rows in (8, 13, 17):
        x, w = torch.randn(rows, 7), torch.randn(7, 3)
        assert_same(compiled(x, w), function(x, w))
    assert (len(compiled.graphs), compiled.uncompiled) == (1, set())


def test_a_nan_is_not_equal_to_itself():
    def function(x):
        return x == x, x == x.clone(), x[1] == x[1], torch.where(x == x, x, 2.0)

    assert not check(function, torch.tensor([1.0, math.nan, math.inf])).uncompiled


def test_recurrent_cells_are_one_region():
    lstm, gru = nn.LSTMCell(7, 11), nn.GRUCell(11, 3)

    def function(x):
        return gru(lstm(x[1], lstm(x[0]))[0])

    compiled = check_gradients(function, torch.randn(2, 5, 7, requires_grad=True))
    assert ([graph.regions for graph in compiled.graphs], compiled.uncompiled) == ([1, 1], set())


def test_a_group_norm_with_channels_last_stays_in_pytorch():
    def function(x):
        return F.silu(F.group_norm(x, 2)) * 2

    x = torch.randn(2, 6, 3, 5)
    assert not check(function, x).uncompiled
    last = x.contiguous(memory_format=torch.channels_last)
    assert check(function, last).uncompiled == {"aten.native_group_norm"}


def test_a_backward_graph_that_returns_none():
    x, w = torch.randn(5, 7), torch.randn(7, 3, requires_grad=True)
    check_gradients(lambda x, w: (x @ w).tanh(), x, w).assert_matmuls_lowered()


def test_embedding_and_cross_entropy_backward():
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(9, 7, padding_idx=1), nn.Linear(7, 9)

        def forward(self, tokens, labels):
            return F.cross_entropy(self.head(self.embed(tokens)), labels)

    compiled = check_gradients(
        Classifier(), torch.tensor([1, 4, 4, 8]), torch.tensor([0, -100, 3, 8])
    )
    compiled.assert_matmuls_lowered()
    assert not compiled.uncompiled


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("cumsum", lambda y: y.cumsum(1)),
        ("topk", lambda y: y.topk(7).values),
        ("index_copy", lambda y: y.clone().index_copy_(0, torch.tensor([3]), y[:1])),
        ("_fft_r2c", lambda y: torch.fft.fft(y).real),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_op_stays_in_pytorch_between_compiled_matmuls(name, op):
    def function(x, w):
        return (op(x @ w.t() + 1) @ w).relu()

    compiled = check(function, torch.randn(5, 7), torch.randn(7, 7), tolerance=1e-4)
    compiled.assert_matmuls_lowered()
    assert compiled.report.regions == 2
    assert f"aten.{name}" in compiled.uncompiled
    assert f"not compiled: aten.{name} at test_torch_traps.py:" in str(compiled.report)


def test_an_overlapping_convolution_stays_in_pytorch():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 5, 1))
    report = check(model, torch.randn(2, 3, 6, 7)).report
    assert ["overlap" in op.reason for op in report.uncompiled] == [True]
    assert [record.lowered for record in report.convolutions] == [True]


def test_sizes_that_depend_on_data():
    def function(x, w):
        y = x @ w
        return y[y[:, 0] > 0].sum(0) @ w

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        check(
            function, torch.randn(9, 7), torch.randn(7, 7), tolerance=1e-4
        ).assert_matmuls_lowered()


def test_scalars_computed_from_sizes():
    def function(x, w, scale):
        return (x @ w) * math.sqrt(x.shape[0]) * scale + torch.sym_float(x.shape[0]) / 3

    compiled, w = Compiled(function, dynamic=True), torch.randn(7, 3)
    for rows, scale in [(5, 0.5), (11, 0.25)]:
        x = torch.randn(rows, 7)
        assert_same(compiled(x, w, scale), function(x, w, scale))
    compiled.assert_matmuls_lowered()


def test_a_complex_alpha_is_reported_as_not_lowered():
    a, b, c = torch.randn(3, 4, 4, dtype=torch.complex64)
    report = check(lambda a, b, c: torch.addmm(c, a, b, alpha=1j), a, b, c).report
    assert (report.lowered_flops, report.total_flops) == (0, 2 * 4**3)
    assert "complex" in report.uncompiled[0].reason


@pytest.mark.parametrize("form", ["none", "tanh"])
def test_gelu_has_the_true_constants(form):
    x = torch.linspace(-4, 4, 33, dtype=torch.float64)[:, None]

    def function(x, w):
        return F.gelu(x @ w, approximate=form), F.gelu(x + 1, approximate=form)

    check(function, x, torch.ones(1, 1, dtype=torch.float64), tolerance=1e-13)


def test_alpha_and_beta_survive_a_relu():
    def function(c, a, b):
        return torch.addmm(c, a, b, alpha=0.5, beta=0.5).relu()

    result = Compiled(function)(torch.ones(2), torch.ones(2, 3), torch.ones(3, 2))
    assert result.tolist() == [[2, 2], [2, 2]]


def test_a_beta_of_zero_reads_no_nan():
    compiled = Compiled(lambda c, a, b: torch.addmm(c, a, b, beta=0))
    assert compiled(torch.full((4,), math.nan), torch.ones(1, 4), torch.ones(4, 4)).eq(4).all()


def test_bf16_accumulates_in_f32():
    ones = torch.ones(1, 512, dtype=torch.bfloat16)
    assert Compiled(lambda x: x @ x.t())(ones).item() == 512


def test_a_negated_view_is_read_as_negated():
    check(
        lambda z, w: z.conj().imag @ w, torch.randn(5, 7, dtype=torch.complex64), torch.randn(7, 3)
    )


def test_index_arithmetic_keeps_pytorch_rounding():
    def function(table, w):
        buckets = (torch.arange(8, 200).float().div(8).log() / math.log(16) * 8).long()
        return table[buckets] @ w

    compiled = check(function, torch.randn(12, 7), torch.randn(7, 3))
    assert "aten.log" in compiled.uncompiled
    assert compiled.report.regions == 1


@pytest.mark.filterwarnings("default:mublaslt leaves")
@pytest.mark.parametrize(
    ("fails", "left"),
    [
        (lambda source: "math.sin" in source, {"aten.sin"}),
        (
            lambda source: "math.sin" in source and "matmul" in source,
            {"aten.sin", "aten.add.Tensor"},
        ),
        (lambda source: True, {"aten.sin", "aten.add.Tensor", "aten.mm"}),
    ],
    ids=["one op", "a combination", "everything"],
)
def test_a_failure_to_compile_leaves_the_least_in_pytorch(monkeypatch, fails, left):
    real = ml.compile

    def faulty(source, **options):
        if fails(source):
            raise ml.CompileError("out of luck")
        return real(source, **options)

    monkeypatch.setattr(ml, "compile", faulty)
    with pytest.warns(RuntimeWarning, match="out of luck"):
        compiled = check(lambda x, w: (x @ w + 1).sin() @ w, torch.randn(5, 7), torch.randn(7, 7))
    assert compiled.uncompiled == left
    assert all("out of luck" in op.reason for op in compiled.report.uncompiled)


def test_a_dialect_that_mlir_lacks_is_refused():
    tensor = "!torch.vtensor<[4],f32>"
    text = f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %axis = torch.constant.int 0
      %none = torch.constant.none
      %y = torch.aten.cumsum %x, %axis, %none : {tensor}, !torch.int, !torch.none -> {tensor}
      return %y : {tensor}
    }}"""
    with pytest.raises(ml.CompileError, match="tm_tensor"):
        to_linalg.to_linalg(text, [])


def test_an_imported_graph_needs_no_torch_mlir(monkeypatch, tmp_path):
    monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path))
    x, w = torch.randn(5, 7), torch.randn(7, 3)
    check(lambda x, w: (x @ w).relu(), x, w)
    # The next worker finds this in place of the package.
    (tmp_path / "torch_mlir.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    worker._pool.stop_idle()
    check(lambda a, b: torch.relu(torch.mm(a, b)), x, w).assert_matmuls_lowered()
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=r"mublaslt-mlir\[torch\]"):
        check(lambda x, w: (x @ w).tanh(), x, w)
