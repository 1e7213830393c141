"""Cross entropy computes nothing as large as its logits but their gradient, in any spelling."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from torch_checks import Compiled, assert_same, check_gradients, kept_bytes, results_and_gradients

import mublaslt_mlir as ml

CLASSES = 211
WEIGHTS = torch.linspace(0.5, 2, CLASSES)


def flat(x, t, **options):
    return F.cross_entropy(x.flatten(0, 1), t.flatten(), **options)


def indexed(x, t):
    rows = x.flatten(0, 1).log_softmax(-1)
    return -rows[torch.arange(rows.size(0)), t.flatten() - CLASSES // 2].mean()


SPELLINGS = {
    "plain": flat,
    "each row": lambda x, t: flat(x, t, reduction="none", ignore_index=3),
    "weighted": lambda x, t: flat(x, t, weight=WEIGHTS, ignore_index=3),
    "smoothed": lambda x, t: flat(x, t, label_smoothing=0.1),
    "shifted": lambda x, t: flat(x[:, :-1].contiguous(), t[:, 1:]),
    "classes second": lambda x, t: F.cross_entropy(x.transpose(1, 2), t, reduction="sum"),
    "gathered": lambda x, t: -x.log_softmax(-1).gather(-1, t[..., None]).mean(),
    "indexed": indexed,
    "logsumexp": lambda x, t: (x.logsumexp(-1, True) - x.gather(2, t[..., None])).mean(),
}


def operands(dtype=torch.float32, tokens=6):
    targets = torch.randint(CLASSES, (2, tokens))
    targets[0, 1] = 3
    return torch.randn(2, tokens, CLASSES).to(dtype).requires_grad_(), targets


def large_results(folder):
    """The element types of what the dumped kernels write for every class."""
    texts = [path.read_text() for path in folder.glob("*.kernels.mlir")]
    outs = [each for text in texts for each in re.findall(r"launch .* outs\((.*?)\)", text)]
    assert outs
    return re.findall(rf"[<x]{CLASSES}x(?:\d+x)*(\w+)>", " ".join(outs))


def test_labels_are_checked_first_and_only_there(tmp_path, monkeypatch):
    def loss(x, w, t):
        return F.cross_entropy(x.sin() @ w, F.pad(t, (0, 1), value=-100)[1:])

    monkeypatch.setenv("MUBLASLT_DUMP", str(tmp_path))
    compiled, inputs = Compiled(loss), (torch.randn(6, 8), torch.randn(8, 30))
    labels = torch.tensor([99, 0, 29, -100, 4, 4])
    assert_same(compiled(*inputs, labels), loss(*inputs, labels))
    (text,) = (path.read_text() for path in tmp_path.glob("*.kernels.mlir"))
    first, *others = re.findall(r"mublaslt\.launch .*", text)
    assert "checked" in first and others and not any("checked" in each for each in others)
    for wrong in (30, -1):
        with pytest.raises(ml.ExecutionError, match=r"test_torch_losses\.py.* index"):
            compiled(*inputs, labels.index_fill(0, torch.tensor(5), wrong))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_only_the_gradient_is_written(spelling, tmp_path, monkeypatch):
    def loss(x, t):
        return SPELLINGS[spelling](x.float(), t)

    monkeypatch.setenv("MUBLASLT_DUMP", str(tmp_path))
    x, t = operands(torch.bfloat16)
    compiled = check_gradients(loss, x, t, tolerance=2**-8)
    assert not compiled.uncompiled
    assert kept_bytes(compiled, x, t) < 1.5 * x.nbytes
    with torch.no_grad():
        assert_same(compiled(x, t), loss(x, t))
    assert large_results(tmp_path) == ["bf16"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dynamic_sizes(spelling):
    compiled = check_gradients(SPELLINGS[spelling], *operands(), dynamic=True)
    inputs = operands(tokens=9)
    assert_same(*(results_and_gradients(f, inputs) for f in (compiled, SPELLINGS[spelling])))
    assert not compiled.uncompiled


def test_infinities_nan_and_large_logits_give_what_eager_gives():
    x, t = operands()
    with torch.no_grad():
        x[0, 0, 5], x[0, 1, 5], x[0, 2, 5], x[0, 3] = math.inf, math.nan, -math.inf, -math.inf
        x[0, 4, t[0, 4]], x[0, 5, 5] = -math.inf, math.nan
        x[1] += 1e6
    check_gradients(SPELLINGS["each row"], x, t, tolerance=1e-6)
    check_gradients(lambda x, t: flat(x, t * 0 - 100), x[1:], t[1:])


def test_soft_targets_and_images():
    def losses(x, t):
        soft = F.cross_entropy(x, x.detach().sin().softmax(1))
        return soft, F.cross_entropy(x * 2, t, WEIGHTS[:5], reduction="none", ignore_index=1)

    x = torch.randn(2, 5, 3, 4, requires_grad=True)
    assert not check_gradients(losses, x, torch.randint(5, (2, 3, 4))).uncompiled


@pytest.mark.parametrize(("tokens", "kept"), [(3, 6), (2, 2)])
def test_a_part_of_the_logits_keeps_at_most_twice_its_size(tokens, kept):
    def loss(x, t):
        return flat(x[:, :tokens], t[:, :tokens])

    x, t = operands()
    assert kept_bytes(check_gradients(loss, x, t), x, t) // x[:, 0].nbytes == kept


def test_log_probabilities_that_are_returned_are_kept_in_place_of_the_logits():
    def both(x, t):
        y = (x * 2).flatten(0, 1).log_softmax(1)
        return y, F.nll_loss(y, t.flatten())

    x, t = operands()
    compiled, saved = check_gradients(both, x, t), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        y, _ = compiled(x, t)
    assert {each.data_ptr() for each in saved if each.numel() == x.numel()} == {y.data_ptr()}


def test_logits_that_the_graph_overwrites_are_not_kept():
    def loss(x, t):
        result = flat(x, t)
        x.mul_(3)
        return result

    x, t = operands()
    functions = Compiled(loss), loss
    assert_same(*(torch.autograd.grad(function(x * 1, t), x) for function in functions))


@pytest.mark.parametrize("spelling", ["plain", "shifted", "classes second", "logsumexp"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("whose", ["input", "result"])
def test_the_caller_may_overwrite_the_logits_as_in_eager(spelling, dtype, whose):
    def loss(x, t):
        logits = x if whose == "input" else x * 2
        return SPELLINGS[spelling](logits.to(torch.float32, copy=True), t), logits

    def gradient(function):
        result, logits = function(x * 1, t)
        logits.detach().zero_()
        return torch.autograd.grad(result, x)

    x, t = operands(dtype)
    assert_same(gradient(Compiled(loss)), gradient(loss), 2**-8 if x.itemsize == 2 else 1e-5)


def test_returned_logits_whose_size_is_computed():
    def loss(x, t):
        logits = torch.cat([x, x * 2], -1)
        return flat(logits, t), logits

    def gradient(function):
        result, logits = function(x, t)
        logits.detach().zero_()
        return torch.autograd.grad(result, x)

    x, t = operands()
    assert_same(gradient(Compiled(loss, dynamic=True)), gradient(loss))


def test_a_checkpointed_loss():
    check_gradients(lambda x, t: checkpoint(flat, x * 2, t, use_reentrant=False), *operands())


def test_other_picks_still_add_up():
    """An index may repeat in each of these."""

    def picks(x, t):
        rows = x[0]
        return x.gather(2, t[..., None].expand(-1, -1, 2)), rows[t[0] % 2, t[1] % 2], rows[t[0] % 2]

    check_gradients(picks, *operands())
