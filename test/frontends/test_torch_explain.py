import inspect
import json

import torch
from torch import nn

import mublaslt_mlir as ml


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
    assert [x.location for x in report] == [f"layers.0 ({first})", f"layers.1 ({second})"]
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
