"""PyTorch's own samples for its matmul operators."""

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch_checks import Compiled, assert_same, results_and_gradients

pytest.importorskip("expecttest", reason="PyTorch's OpInfo database imports it")

NAMES = ["mm", "addmm", "bmm", "baddbmm", "matmul", "nn.functional.linear", "einsum"]


def samples(name):
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        (info.op, (sample.input, *sample.args), sample.kwargs)
        for info in op_db
        if info.name == name
        for sample in info.sample_inputs("cpu", torch.float32, requires_grad=True)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_samples_and_their_gradients(name):
    """All of an operator's samples are one graph, to keep the number of compiles down."""
    calls = samples(name)
    sources = [x for x in tree_leaves([args for _, args, _ in calls]) if torch.is_tensor(x)]

    def run_all():
        return [op(*args, **kwargs) for op, args, kwargs in calls]

    compiled = Compiled(run_all)
    assert_same(*(results_and_gradients(each, (), sources) for each in (compiled, run_all)), 1e-4)
    compiled.assert_matmuls_lowered()
