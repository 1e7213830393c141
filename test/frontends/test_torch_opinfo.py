"""PyTorch's own samples for its matmul operators."""

import pytest
import torch
from torch_checks import Compiled, assert_same

pytest.importorskip("expecttest", reason="PyTorch's OpInfo database imports it")

NAMES = ["mm", "addmm", "bmm", "baddbmm", "matmul", "nn.functional.linear", "einsum"]


@pytest.mark.parametrize("name", NAMES)
def test_samples(name):
    from torch.testing._internal.common_methods_invocations import op_db

    calls = [
        (info.op, (sample.input, *sample.args), sample.kwargs)
        for info in op_db
        if info.name == name
        for sample in info.sample_inputs("cpu", torch.float32)
    ]

    def run_all():
        return [op(*args, **kwargs) for op, args, kwargs in calls]

    compiled = Compiled(run_all)
    assert_same(compiled(), run_all(), 1e-4)
    compiled.assert_matmuls_lowered()
