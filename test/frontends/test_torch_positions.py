"""Position ids, masks and embeddings' gradients lie inside a transformer's regions."""

import pytest
import torch
import torch.nn.functional as F
from torch_checks import Compiled, assert_same, check, check_gradients, results_and_gradients


def test_cumsum_on_each_side_of_a_further_round():
    def function(rows):
        return [row.cumsum(-1) + 1 for row in rows], rows[3].T.cumsum(0), rows[0][0, 0].cumsum(0)

    rows = [torch.randint(-(2**40), 2**40, (2, n)) for n in (1, 16, 17, 256, 257, 4097)]
    assert check(function, rows, tolerance=0).uncompiled == set()


def test_cumsum_of_any_dynamic_length():
    compiled = Compiled(lambda mask: mask.cumsum(1) * mask, dynamic=True)
    for length in (5, 2, 4096, 4097, 70_000):
        mask = torch.rand(3, length) > 0.3
        assert_same(compiled(mask), mask.cumsum(1) * mask, 0)
    assert (len(compiled.graphs), compiled.uncompiled) == (1, set())


def test_division_is_exact_for_large_integers():
    def function(i):
        return [(i // n, i % n, i.fmod(n), i.div(n, rounding_mode="trunc")) for n in (7, -(2**55))]

    i = torch.tensor([2**63 - 1, -(2**63), 2**60 + 1, -(2**55), -7, -1, 0])
    assert check(function, i, tolerance=0).uncompiled == set()


def test_floats_and_a_divisor_that_may_be_zero_stay_in_pytorch():
    i = torch.arange(1, 7)
    compiled = check(lambda i, j: (i // j + 1, (i / 2).cumsum(0), (i / 2) % 2), i, i.flip(0))
    assert compiled.uncompiled >= {"aten.floor_divide", "aten.cumsum", "aten.remainder.Scalar"}
    with pytest.raises(RuntimeError, match="ZeroDivision"):
        compiled(i, i * 0)


def embedded(tokens, table, positions):
    real = tokens != 1
    x = F.embedding(tokens, table, padding_idx=1) + F.embedding(real.cumsum(1) * real, positions)
    return x.tanh() @ table.T


def embedding_inputs(batch, length):
    tables = (torch.randn(rows, 10, dtype=torch.float64, requires_grad=True) for rows in (9, 40))
    return torch.randint(9, (batch, length)), *tables


@pytest.mark.parametrize("dynamic", [False, True])
def test_tied_and_padded_embeddings_train_in_two_regions(dynamic):
    compiled = check_gradients(embedded, *embedding_inputs(3, 21), tolerance=1e-11, dynamic=dynamic)
    assert ([graph.regions for graph in compiled.graphs], compiled.uncompiled) == ([1, 1], set())
    inputs = embedding_inputs(3, 21) if not dynamic else embedding_inputs(5, 33)
    assert_same(*(results_and_gradients(f, inputs) for f in (compiled, embedded)), 1e-11)


def test_a_narrow_embeddings_gradient_is_summed_in_f32():
    table = torch.ones(3, 4, dtype=torch.bfloat16, requires_grad=True)
    compiled = Compiled(lambda tokens: F.embedding(tokens, table) * 2)
    compiled(torch.ones(1024, dtype=torch.int32)).sum().backward()
    assert (table.grad[:, 0].tolist(), compiled.uncompiled) == ([0, 2048, 0], set())


def test_on_a_device_pytorch_scatters():
    inputs = (x.detach().float().requires_grad_() for x in embedding_inputs(3, 21)[1:])
    compiled = check_gradients(
        embedded, torch.randint(9, (3, 21)), *inputs, tolerance=1e-4, target="musa-sim"
    )
    assert "aten.embedding_dense_backward" in compiled.uncompiled
    assert "aten.cumsum" not in compiled.uncompiled


def test_roberta_trains_in_two_regions():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.AutoConfig.for_model(
        "roberta", num_hidden_layers=1, vocab_size=50, **sizes
    )
    model, tokens = transformers.AutoModel.from_config(config).eval(), torch.randint(9, (2, 6))

    def run(tokens):
        return model(tokens, (tokens != 1).long() | (torch.arange(6) == 0), use_cache=False)[0]

    compiled, weights = Compiled(run), list(model.parameters())
    assert_same(*(results_and_gradients(f, [tokens], weights) for f in (compiled, run)), 1e-4)
    assert ([graph.regions for graph in compiled.graphs], compiled.uncompiled) == ([1, 1], set())
