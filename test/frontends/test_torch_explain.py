import inspect
import json

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.explanation import Explanation


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(7, 13), nn.Linear(13, 11)])

    def forward(self, x, *, scale=1.0):
        hidden = self.layers[0](x).relu()
        return self.layers[1](hidden).sin().cumsum(0) * scale


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_torch_explain.py:{first + next(n for n, x in enumerate(lines) if text in x)}"


def test_records_name_the_module_and_the_line():
    report = ml.explain(Block(), torch.randn(5, 7), scale=2.0)
    first, second = (line_of(Block.forward, f"layers[{n}]") for n in (0, 1))
    assert isinstance(report, ml.Report)
    places = [f"layers.0 (Linear, {first})", f"layers.1 (Linear, {second})"]
    assert [x.location for x in report] == places
    assert "relu" in report[0].absorbed
    assert second in report[1].stopped_at
    assert (report.uncompiled[0].operation, report.uncompiled[0].location) == (
        "aten.cumsum",
        second,
    )
    assert report.lowered_flops == report.total_flops == 2 * 5 * 13 * (7 + 11)
    assert "matmul FLOPs lowered: 100.0%" in str(report)
    assert json.loads(report.to_json())["uncompiled"][0]["operation"] == "aten.cumsum"
    assert ml.Report.from_json(report.to_json()) == report


def test_it_can_be_asked_again_and_again():
    model = torch.compile(nn.Linear(7, 3), backend="eager")
    for rows in range(2, 4 + torch._dynamo.config.recompile_limit):
        assert [record.shape for record in ml.explain(model, torch.ones(rows, 7))] == [
            (1, rows, 3, 7)
        ]


def test_a_backward_pass_inside_is_reported():
    linear = nn.Linear(7, 3)
    report = ml.explain(lambda x: linear(x).tanh().sum().backward(), torch.ones(5, 7))
    assert len(report) == 2
    assert all("test_torch_explain.py" in record.location for record in report)


def test_odd_names_stay_text():
    name = 'größe "\\x" #loc1'
    model = nn.Sequential()
    model.add_module(name, nn.Linear(7, 3))
    [record] = ml.explain(nn.Sequential(model), torch.ones(5, 7))
    assert record.lowered
    assert "größe" in record.location


@torch.library.custom_op("mublaslt_tests::project", mutates_args=())
def project(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x @ w


@torch.library.custom_op("mublaslt_tests::project_into", mutates_args=["y"])
def project_into(x: torch.Tensor, w: torch.Tensor, y: torch.Tensor) -> None:
    y.copy_(x @ w)


project.register_fake(lambda x, w: x.new_empty(len(x), w.shape[1]))


def projected_in_place(x, w):
    project_into(x, w, y := x.new_empty(M, N))
    return y


M, N, K = 16, 48, 32
ONE = 2 * M * N * K
FP8, SCALE = torch.float8_e4m3fnuz, torch.tensor(1.0)
OFFSETS, LSTM = torch.tensor([8, M], dtype=torch.int32), nn.LSTM(K, N)
LEFT_TO_PYTORCH = {
    "scaled": (
        lambda x, w: torch._scaled_mm(
            x.to(FP8), w.t().contiguous().to(FP8).t(), SCALE, SCALE, out_dtype=x.dtype
        ),
        ONE,
    ),
    "grouped": (
        lambda x, w: torch._grouped_mm(x.bfloat16(), w.bfloat16().repeat(2, 1, 1), OFFSETS),
        ONE,
    ),
    "transposed convolution": (lambda x, w: F.conv_transpose1d(x.t()[None], w[..., None]), ONE),
    "attention": (
        lambda x, w: torch._scaled_dot_product_flash_attention_for_cpu(
            x[None, None], *[w.t().contiguous()[None, None]] * 2
        )[0],
        2 * ONE,
    ),
    "cond": (lambda x, w: torch.cond(x.sum() > 0, torch.mm, lambda x, w: -x @ w, (x, w)), ONE),
    "map": (lambda x, w: torch._higher_order_ops.map(lambda row, w: row @ w, x, w), ONE),
    "outside every graph": (lambda x, w: LSTM(x)[0], 2 * M * 4 * N * (K + N)),
    "distances": (lambda x, w: torch.cdist(x, w.t()), None),
    "custom": (project, None),
    "custom, in place": (projected_in_place, None),
}


@pytest.mark.parametrize("case", LEFT_TO_PYTORCH)
@torch.no_grad()
def test_a_product_left_to_pytorch_counts_as_not_lowered(case):
    op, flops = LEFT_TO_PYTORCH[case]
    report = ml.explain(lambda x, w: (x @ w, op(x, w)), torch.randn(M, K), torch.randn(K, N))
    [left] = [op for op in report.uncompiled if op.flops]
    assert (report.lowered_flops, report.total_flops) == (ONE, ONE + left.flops)
    assert (left.flops if left.flops_known else None) == flops
    assert ("lowered: at most" in str(report)) == (flops is None)


def test_a_share_is_rounded_down():
    assert str(Explanation(lowered_flops=99_999, total_flops=100_000)).endswith(" 99.9%")
