"""`compile` on what `torch.export` gives."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export
from torch_checks import assert_same

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.pytorch.exported.importer import import_model


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(7, 11)
        self.register_buffer("shift", torch.arange(7.0), persistent=False)
        self.scale = torch.arange(11.0)

    def forward(self, x, *, gain=1.0):
        y = self.linear(x + self.shift).relu()
        return {"y": y * self.scale * gain, "rest": (x.shape[0], None)}


def test_it_is_called_as_the_model_is():
    model, x = Shifted(), torch.randn(5, 7)
    shapes = {"x": {0: Dim("rows", max=64)}, "gain": None}
    function = ml.compile(export(model, (x,), {"gain": 2.0}, dynamic_shapes=shapes))
    for rows in (5, 1, 64):
        x = torch.randn(rows, 7)
        assert_same(function(x, gain=2.0), model(x, gain=2.0))
    [record] = function.report
    assert {"bias", "relu"} <= record.absorbed
    assert record.location.startswith("linear (Linear, test_torch_export.py:")

    model.linear.weight.mul_(2)
    assert_same(function(x, gain=2.0), model(x, gain=2.0))

    for arguments, keywords, message in [
        ((torch.ones(65, 7),), {"gain": 2.0}, r"x.shape\[0\] <= 64"),
        ((torch.ones(5, 8),), {"gain": 2.0}, "argument 0"),
        ((x,), {"gain": 3.0}, "gain == 2.0"),
        ((x, x), {}, r"a call with \(x, gain=...\)"),
    ]:
        with pytest.raises(ml.ArgumentError, match=message):
            function(*arguments, **keywords)


def test_only_a_literal_is_fixed_among_the_tensors_of_rank_0():
    model = Calls(lambda x: x * model.scale * torch.tensor(0.5))
    model.scale, x = torch.tensor(2.0), torch.randn(4)
    exported = export(model, (x,))
    function = ml.compile(exported)
    model.scale.fill_(3)
    assert_same(function(x), model(x))
    assert list(import_model(exported, "default").weights) == ["scale"]


def test_related_sizes_are_computed_and_checked():
    model = Calls(lambda x, y: (x.reshape(-1, 2).sum(1) + y[1:]) / x.shape[0] ** 0.5)
    half = Dim("half", min=3, max=50)
    inputs, shapes = (torch.ones(8), torch.ones(5)), (({0: 2 * half}, {0: half + 1}),)
    function = ml.compile(export(model, inputs, dynamic_shapes=shapes))
    x, y = torch.randn(14), torch.randn(8)
    assert_same(function(x, y), model(x, y))
    for first, second in ((14, 7), (15, 8), (4, 3)):
        with pytest.raises(ml.ArgumentError, match="the model was exported for inputs with"):
            function(torch.ones(first), torch.ones(second))


def test_a_branch_on_a_size_is_checked_also_from_a_file(tmp_path):
    model = Calls(lambda x: x + 1 if x.shape[0] % 3 == 0 else x - 1)
    exported = export(model, (torch.ones(6),), dynamic_shapes=(({0: Dim.DYNAMIC},),))
    torch.export.save(exported, tmp_path / "model.pt2")
    for source in (exported, tmp_path / "model.pt2"):
        function = ml.compile(source)
        assert_same(function(torch.zeros(9)), torch.ones(9))
        with pytest.raises(ml.ArgumentError, match="% 3"):
            function(torch.zeros(8))


def test_a_size_of_one_is_refused_if_the_model_branches_on_it():
    model = Calls(lambda x: x + 1 if x.shape[0] == 1 else x - 1)
    shapes = (({0: Dim.DYNAMIC},),)
    # Otherwise PyTorch takes the size for larger than 1, and makes no guard.
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        exported = export(model, (torch.ones(6),), dynamic_shapes=shapes)
    function = ml.compile(exported)
    assert_same(function(torch.ones(2)), torch.zeros(2))
    with pytest.raises(ml.ArgumentError, match="!= 1"):
        function(torch.ones(1))


@pytest.mark.parametrize("axes", [(), (0,), ((-3, 1),)])
def test_a_size_of_one_is_refused_if_the_model_would_squeeze_it(axes):
    model = Calls(lambda x: x.squeeze(*axes).sum(0) + x.squeeze(1).sum())
    function = ml.compile(export(model, (torch.ones(6, 1, 3),), dynamic_shapes=(({0: Dim.AUTO},),)))
    assert_same(function(torch.ones(2, 1, 3)), model(torch.ones(2, 1, 3)))
    with pytest.raises(ml.ArgumentError, match=r"shape\[0\] != 1"):
        function(torch.ones(1, 1, 3))


def test_logarithms_that_become_indices_agree_with_eager():
    t5 = pytest.importorskip("transformers.models.t5.modeling_t5")
    model, distances = Calls(t5.T5Attention._relative_position_bucket), torch.arange(-600, 600)
    assert_same(ml.compile(export(model, (distances,)))(distances), model(distances))


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(7, 11)
        self.register_buffer("cache", torch.zeros(6, 11))
        self.register_buffer("steps", torch.zeros(1, dtype=torch.int64), persistent=False)

    def forward(self, x, total):
        self.cache.index_copy_(0, self.steps, self.linear(x))
        self.steps += 1
        total += x
        return self.cache.sum(0), self.steps


def test_state_and_inputs_are_updated_where_they_lie(target):
    model = Cached()
    twin, totals = copy.deepcopy(model), (torch.zeros(1, 7), torch.zeros(1, 7))
    function = ml.compile(export(model, (torch.ones(1, 7), torch.ones(1, 7))), target)
    for _ in range(3):
        x = torch.randn(1, 7)
        assert_same(function(x, totals[0]), twin(x, totals[1]))
        assert_same(*totals)
    assert_same(dict(model.named_buffers()), dict(twin.named_buffers()))


def test_a_weight_may_be_given_other_memory():
    model = Cached()
    twin, x = copy.deepcopy(model), torch.randn(1, 7)
    model.linear.bias.data = (both := torch.randn(2, 11))[0]
    function = ml.compile(export(model, (x, torch.ones(1, 7))))
    for name, data in (("linear.bias", both[1]), ("cache", torch.ones(6, 11))):
        model.state_dict(keep_vars=True)[name].data = data
        twin.load_state_dict(model.state_dict())
        assert_same(function(x, torch.ones(1, 7)), twin(x, torch.ones(1, 7)))
        assert_same(model.cache, twin.cache)


def test_a_function_sees_what_another_wrote_to_its_weight(target):
    writer, reader = Cached(), nn.Linear(11, 6, bias=False)
    reader.weight = nn.Parameter(writer.cache)
    x, total, y = torch.randn(1, 7), torch.zeros(1, 7), torch.randn(5, 11)
    write = ml.compile(export(writer, (x, total)), target)
    read = ml.compile(export(reader, (y,)), target)
    read(y), write(x, total)
    assert_same(read(y), reader(y))
    assert total._version == 1


def test_what_is_assigned_to_a_buffer_is_broadcast():
    def assign(x):
        model.cache = x * 2

    model, x = Calls(assign), torch.randn(3)
    model.register_buffer("cache", torch.zeros(5, 3))
    assert ml.compile(export(model, (x,)))(x) is None
    assert_same(model.cache, x.expand(5, 3) * 2)


def test_a_small_convolutional_network():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 5)),
    ).eval()
    shapes = [{0: Dim.DYNAMIC}]
    function = ml.compile(export(model, (torch.ones(2, 3, 13, 10),), dynamic_shapes=shapes))
    x = torch.randn(3, 3, 13, 10)
    assert_same(function(x), model(x))


def test_pooling_and_running_sums():
    def ops(x):
        return (
            F.max_pool2d(x, (3, 2), (2, 3), (1, 0), (2, 1)),
            F.max_pool2d(x, 2, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 2, divisor_override=3),
            x.cumsum(-1),
            (x > 0).cumsum(2),
        )

    x = torch.randn(2, 3, 9, 8)
    x[0, 0, 3, 3] = torch.nan
    assert_same(ml.compile(export(Calls(ops), (x,)))(x), ops(x))


def test_bf16_attention():
    model = Calls(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True))
    x, shapes = torch.randn(2, 3, 40, 16).bfloat16(), (({2: Dim.DYNAMIC},),)
    function = ml.compile(export(model, (x,), dynamic_shapes=shapes))
    assert_same(function(x[:, :, :33]), model(x[:, :, :33]), 2e-2)
    assert all("attention" in record.absorbed for record in function.report)


class Sorts(nn.Module):
    def forward(self, x):
        return x.sort().values


def test_an_op_that_cannot_be_compiled_is_named_with_its_line():
    line = inspect.getsourcelines(Sorts.forward)[1] + 1
    message = rf"1 \(Sorts, test_torch_export.py:{line}\): cannot compile aten.sort"
    with pytest.raises(ml.CompileError, match=message):
        ml.compile(export(nn.Sequential(nn.ReLU(), Sorts()), (torch.ones(4),)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[x > 0].sum(), r"test_torch_export.py:\d+.*cannot compile"),
        (lambda x: x + torch.rand_like(x), "cannot compile aten.rand_like"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "cannot compile cond"),
    ],
)
def test_what_depends_on_data_or_chance_is_refused(function, message):
    with pytest.raises(ml.CompileError, match=message):
        ml.compile(export(Calls(function), (torch.ones(4),)))


def test_a_model_that_computes_nothing_is_refused():
    with pytest.raises(ml.CompileError, match="it returns no tensor and writes to none"):
        ml.compile(export(Calls(lambda x: x.ndim), (torch.ones(4),)))


def test_a_file_that_is_no_export(tmp_path):
    path = tmp_path / "model.pt2"
    with pytest.raises(ml.CompileError, match=r"model\.pt2: No such file"):
        ml.compile(path)
    path.write_text("text")
    with pytest.raises(ml.CompileError, match=r"no file of torch\.export\.save"):
        ml.compile(path)
    torch.save({}, path)
    with pytest.raises(ml.CompileError, match=r"cannot read .*model\.pt2: \w"):
        ml.compile(path)
