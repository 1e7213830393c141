"""`mode="reduce-overhead"` on a GPU. test_torch_musa.py runs this file on the stand-in device."""

import copy
import sys
import threading

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_map_only
from torch_checks import assert_same, results_and_gradients

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.pytorch.replay.obstacles import obstacle
from mublaslt_mlir.frontends.pytorch.replay.recording import Recording
from mublaslt_mlir.frontends.pytorch.replay.results import CapturedResults

DEVICE = "musa" if "torch_musa" in sys.modules else "cuda"
backend = getattr(torch, DEVICE)
pytestmark = [pytest.mark.filterwarnings("error:mublaslt"), *[pytest.mark.gpu] * (DEVICE == "cuda")]


@pytest.fixture(autouse=True)
def recordings(monkeypatch):
    """Those that the test has made."""
    torch.compiler.reset()
    torch.manual_seed(0)
    made, record = [], Recording.__init__

    def note(recording, *arguments):
        record(recording, *arguments)
        made.append(recording)

    monkeypatch.setattr(Recording, "__init__", note)
    return made


def replays(recordings):
    return [each.replays for each in recordings]


def compiled(function, **keywords):
    keywords = {"dynamic": False, "fullgraph": True} | keywords
    return torch.compile(function, backend="mublaslt", mode="reduce-overhead", **keywords)


def to(device, values):
    return tree_map_only(torch.Tensor, lambda x: x.detach().to(device, copy=True), values)


def compare(step, function, *inputs):
    """Returns the moved inputs. While the caller holds them, their addresses do not come back."""
    moved = to(DEVICE, inputs)
    assert_same(to("cpu", step(*moved)), function(*inputs), 1e-4)
    return moved


def sorted_between(x, w):
    """Two regions, and an op of PyTorch's between them."""
    return (x @ w).sort().values.relu() @ w


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.router = nn.Embedding(50, 16), nn.Linear(16, 4)
        self.experts = nn.Parameter(torch.randn(4, 16, 16))

    def forward(self, tokens):
        x = self.embedding(tokens)
        weights, chosen = self.router(x).softmax(-1).topk(2)
        return (torch.einsum("td,tkde->tke", x, self.experts[chosen]) * weights[..., None]).sum(1)


@torch.no_grad()
def test_earlier_results_stay_valid(recordings):
    model = Experts()
    step = compiled(copy.deepcopy(model).to(DEVICE))
    batches = [torch.randint(50, (6,)) for _ in range(8)]
    results = [step(tokens) for tokens in to(DEVICE, batches)]
    assert_same(to("cpu", results), list(map(model, batches)), 1e-4)
    assert replays(recordings) == [6]


@torch.no_grad()
def test_an_index_out_of_range_still_raises(recordings):
    model, tokens = Experts(), torch.arange(6)
    step, moved = compiled(copy.deepcopy(model).to(DEVICE)), tokens.to(DEVICE)
    for _ in range(3):
        step(moved)
    for _ in range(2):
        with pytest.raises(ml.ExecutionError, match="index"):
            step(moved.copy_(tokens + 45))
        assert_same(step(moved.copy_(tokens)).cpu(), model(tokens), 1e-4)
    assert replays(recordings) == [5]


@pytest.mark.skipif(DEVICE == "cuda", reason="only the stand-in's work waits until it is needed")
@torch.no_grad()
def test_a_replay_waits_only_for_its_last_check(recordings, monkeypatch):
    from torch_musa import graphs

    def noted(graph):
        graphs.launch(lambda: ran.append("the end"))
        end(graph)

    ran, end = [], graphs.MUSAGraph.capture_end
    monkeypatch.setattr(graphs.MUSAGraph, "capture_end", noted)
    step, tokens = compiled(Experts().to(DEVICE)), torch.arange(6).to(DEVICE)
    for _ in range(2):
        step(tokens)
    # The stand-in's copies of the results would wait.
    monkeypatch.setattr(CapturedResults, "take", lambda *_: ())
    recordings[0].replay([])
    assert not ran
    backend.synchronize()
    assert ran


@torch.no_grad()
def test_weights_may_be_written_and_replaced(recordings):
    model, tokens = Experts(), torch.arange(6)
    moved = copy.deepcopy(model).to(DEVICE)
    step, moved_tokens, kept = compiled(moved), tokens.to(DEVICE), []
    for call in range(16):
        model.experts.normal_()
        if call in (4, 9):
            kept.append(moved.experts)
            moved.experts = nn.Parameter(model.experts.to(DEVICE))
        moved.experts.copy_(model.experts)
        assert_same(step(moved_tokens).cpu(), model(tokens), 1e-4)
    assert replays(recordings) == [2, 10]


def test_training_steps_agree_with_eager(recordings):
    class Model(nn.Linear):
        def forward(self, x):
            return sorted_between(x + self.bias, self.weight)

    model = Model(8, 8)
    moved = copy.deepcopy(model).to(DEVICE)
    step = compiled(moved)
    for _ in range(24):
        x = torch.randn(5, 8)
        expected = results_and_gradients(model, [x], model.parameters())
        found = results_and_gradients(step, [x.to(DEVICE)], moved.parameters())
        assert_same(to("cpu", found), to("cpu", expected), 1e-4)
    assert sum(replays(recordings)) >= 8
    # Two forward passes may wait for one backward pass.
    first, second = torch.randn(2, 5, 8)
    (model(first) * model(second)).sum().backward()
    (step(first.to(DEVICE)) * step(second.to(DEVICE))).sum().backward()
    assert_same(moved.weight.grad.cpu(), model.weight.grad, 1e-4)


def test_a_cache_is_updated_where_it_lies(recordings):
    def decode(cache, position, x, w):
        cache.index_copy_(0, position, sorted_between(x, w))
        return cache.sum(0)

    step, w = compiled(decode), torch.randn(8, 8)
    moved_w, kept = w.to(DEVICE), []
    for _ in range(2):
        cache = torch.zeros(6, 8)
        kept.append(moved := cache.to(DEVICE))
        for position in torch.arange(6)[:, None]:
            x, version = torch.randn(1, 8), moved._version
            kept.append(inputs := to(DEVICE, (position, x)))
            assert_same(step(moved, *inputs, moved_w).cpu(), decode(cache, position, x, w), 1e-4)
            assert moved._version == version + 1
        assert_same(moved.cpu(), cache, 1e-4)
    assert replays(recordings) == [4, 4]


def test_results_have_the_aliases_and_strides_of_eager(recordings):
    def function(x, w):
        y = sorted_between(x, w)
        return y[1:, ::2], y, y.T, y, x, x[2:].T, (y + 1).T * 2, x.shape[0]

    def layout(results, x):
        tensors = [x, *results[:-1]]
        storages = [each.untyped_storage().data_ptr() for each in tensors]
        return [
            (storages.index(storage), each.stride(), each.storage_offset())
            for storage, each in zip(storages, tensors, strict=True)
        ]

    step, kept = compiled(function), []
    for _ in range(5):
        inputs = torch.randn(5, 8), torch.randn(8, 8)
        kept.append(moved := to(DEVICE, inputs))
        found, expected = step(*moved), function(*inputs)
        assert_same(to("cpu", found), expected, 1e-4)
        assert layout(found, moved[0]) == layout(expected, inputs[0])
        assert found[1] is found[3] and found[4] is moved[0]
    assert replays(recordings) == [3]


def test_an_input_that_a_copy_would_change_is_read_where_it_lies(recordings):
    def function(x, w):
        return sorted_between(x.as_strided((4, 8), (8, 1), 0), w)

    step, rows, w = compiled(function), torch.randn(16, 8), torch.randn(8, 8)
    moved_rows, moved_w = to(DEVICE, (rows, w))
    for start in [0, 4, 8] * 4:
        found = step(moved_rows[start : start + 4], moved_w)
        assert_same(found.cpu(), function(rows[start : start + 4], w), 1e-4)
    assert replays(recordings) == [2, 2, 2]


def test_each_shape_and_scalar_has_a_graph_of_its_own(recordings):
    def function(x, w, shift):
        return sorted_between(x, w) + shift

    step = compiled(function, dynamic=True)
    kept = [
        compare(step, function, torch.randn(rows, 8), torch.randn(8, 8), shift)
        for rows, shift in [(3, 2), (5, 2), (3, 4)] * 4
    ]
    assert len(kept) == 12 and replays(recordings) == [2, 2, 2]


def test_shapes_that_never_come_back_stop_being_captured(recordings):
    step, w = compiled(sorted_between, dynamic=True), torch.randn(8, 8).to(DEVICE)
    for rows in range(9, 30):
        x = torch.randn(rows, 8).to(DEVICE)
        step(x, w), step(x, w)
    assert len(recordings) == 8


def test_each_stream_and_thread_gets_right_results(recordings):
    step, failures = compiled(sorted_between), []

    def run():
        try:
            for _ in range(6):
                compare(step, sorted_between, torch.randn(5, 8), torch.randn(8, 8))
        except BaseException as failure:
            failures.append(failure)

    run()
    count = len(recordings)
    with backend.stream(backend.Stream()):
        run()
    assert len(recordings) > count > 0
    # The stand-in has one current stream for all threads.
    threads = [threading.Thread(target=run) for _ in range(4 if DEVICE == "cuda" else 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


@pytest.mark.parametrize(("columns", "expected"), [(2**18, [2]), (2**18 + 1, [])])
def test_a_graph_is_replayed_if_it_copies_at_most_4_mib_a_step(recordings, columns, expected):
    def function(x, w):
        return x.sort().values @ w

    step, inputs = compiled(function), (torch.randn(8, 2), torch.randn(2, columns))
    moved = to(DEVICE, inputs)
    for _ in range(4):
        assert_same(step(*moved).cpu(), function(*inputs))
    assert replays(recordings) == expected


def test_a_single_region_is_left_to_the_runtime(recordings):
    def function(x, w):
        return (x @ w).softmax(-1) @ w

    step = compiled(function)
    for _ in range(4):
        compare(step, function, torch.randn(5, 8), torch.randn(8, 8))
    assert not recordings


@torch.library.custom_op("mublaslt_test::scaled_by_its_first", mutates_args=())
def scaled_by_its_first(x: torch.Tensor) -> torch.Tensor:
    return x * x.flatten()[0].item()


scaled_by_its_first.register_fake(torch.empty_like)


def test_a_failed_capture_warns_once_and_does_no_harm(recordings):
    def function(x, w):
        return scaled_by_its_first(x @ w) @ w

    step = compiled(function)
    with pytest.warns(RuntimeWarning, match="directly.*its capture failed") as warned:
        for _ in range(8):
            compare(step, function, torch.randn(5, 8), torch.randn(8, 8))
    assert sum("mublaslt" in str(each.message) for each in warned) == 1 and not recordings
    assert torch.rand(100, device=DEVICE).cpu().std() > 0.1
    other = compiled(sorted_between)
    for _ in range(4):
        compare(other, sorted_between, torch.randn(5, 8), torch.randn(8, 8))
    assert recordings


def test_work_on_the_host_is_never_baked_in(recordings):
    def function(x, w, scale):
        return sorted_between(x, w) * scale.exp()

    step, inputs = compiled(function), (torch.randn(5, 8), torch.randn(8, 8))
    moved, scale = to(DEVICE, inputs), torch.zeros(())
    with pytest.warns(RuntimeWarning, match="directly.*has a tensor on cpu"):
        for _ in range(4):
            assert_same(step(*moved, scale.uniform_()).cpu(), function(*inputs, scale), 1e-4)
    assert not recordings


@torch.library.custom_op(
    "mublaslt_test::doubled", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
)
def doubled(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


doubled.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    ("between", "reason"),
    [
        (doubled, "doubled needs the host"),
        (lambda y: y[y[:, 0] > 0].sum(0), "a size that depends on data"),
        (lambda y: torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)), "cond runs code"),
    ],
)
def test_no_capture_is_tried_of_an_op_that_needs_the_host(recordings, between, reason):
    def function(x, w):
        return between(x @ w) @ w

    step = compiled(function)
    with pytest.warns(RuntimeWarning, match=f"directly.*{reason}"):
        for _ in range(4):
            compare(step, function, torch.randn(5, 8), torch.randn(8, 8))
    assert not recordings


def test_the_users_capture_and_the_profiler_see_a_direct_run(recordings):
    step, (x, w) = compiled(sorted_between), (torch.randn(5, 8), torch.randn(8, 8))
    moved = to(DEVICE, (x, w))
    for _ in range(3):
        step(*moved)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step(*moved)
    assert any("mublaslt::region" in event.name for event in profile.events())
    graph = getattr(backend, f"{DEVICE.upper()}Graph")()
    backend.synchronize()
    with backend.stream(backend.Stream()):
        graph.capture_begin()
        result = step(*moved)
        graph.capture_end()
    moved[0].copy_(x.normal_())
    graph.replay()
    assert_same(result.cpu(), sorted_between(x, w), 1e-4)
    assert replays(recordings) == [1]


def test_graphs_share_memory_from_the_allocator_of_pytorch(recordings, monkeypatch):
    functions, compile_ = [], ml.compile

    def note(*arguments, **keywords):
        functions.append(compile_(*arguments, **keywords))
        return functions[-1]

    monkeypatch.setattr(ml, "compile", note)

    def function(x, up, down):
        return ((x.sort().values @ up).relu() @ down).sort().values

    step, weights = compiled(function, dynamic=True), (torch.randn(4, 512), torch.randn(512, 4))
    inputs = [torch.randn(rows, 4) for rows in (4096, 4097)]
    moved, moved_weights = to(DEVICE, (inputs, weights))
    for index in (0, 1, 0):
        step(moved[index], *moved_weights)
    for index in (1, 0, 1, 0):
        found = step(moved[index], *moved_weights)
        assert_same(found.cpu(), function(inputs[index], *weights), 1e-3)
    assert replays(recordings) == [2, 1] and recordings[0]._pool is recordings[1]._pool
    assert [each.counters()["scratch_allocations"] for each in functions] == [0]


def test_draws_that_a_replay_might_repeat_are_obstacles():
    def reason(function):
        graph = make_fx(function, tracing_mode="fake")(torch.ones(1, 1, 4, 8)).graph
        return obstacle(graph, torch.device("cpu"))

    attend = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
    assert reason(lambda x: attend(x, x, x)[0]) is None
    assert "has dropout" in reason(lambda x: attend(x, x, x, 0.5)[0])
    assert "may draw the same numbers" in reason(lambda x: torch.rand_like(x))


def test_a_capture_in_inference_mode_does_not_stop_later_ones(recordings):
    step, inputs = compiled(sorted_between), (torch.randn(5, 8), torch.randn(8, 8))
    moved = to(DEVICE, inputs)
    for is_inference in (True, False):
        with torch.inference_mode(is_inference):
            for _ in range(3):
                assert step(*moved).is_inference() == is_inference
            assert_same(step(*moved).cpu(), sorted_between(*inputs), 1e-4)
    assert replays(recordings) == [2, 2]


def test_graphs_can_be_switched_off(recordings, monkeypatch):
    monkeypatch.setenv("MUBLASLT_GRAPHS", "0")
    step = compiled(sorted_between)
    with pytest.warns(RuntimeWarning, match="directly.*MUBLASLT_GRAPHS is 0"):
        for _ in range(4):
            compare(step, sorted_between, torch.randn(5, 8), torch.randn(8, 8))
    assert not recordings


@pytest.mark.skipif(DEVICE != "cuda", reason="the stand-in draws its random numbers on the CPU")
def test_random_numbers_are_those_of_eager(recordings):
    def function(x, w):
        return nn.functional.dropout(x @ w, 0.5) @ w

    inputs, outcomes = to(DEVICE, (torch.randn(64, 8), torch.randn(8, 8))), []
    for each in (compiled(function), function):
        torch.manual_seed(1)
        outcomes.append([each(*inputs) for _ in range(6)])
    assert_same(*outcomes, 1e-4)
    assert replays(recordings) == [4]
