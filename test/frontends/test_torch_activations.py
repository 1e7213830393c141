"""What the backward pass of an activation keeps."""

import pytest
import torch
import torch.nn.functional as F
from torch_checks import Compiled, assert_same, check_gradients, kept_bytes

from mublaslt_mlir.frontends.pytorch.graph.activations import MOST_REPEATED_OPS


def gelu(x):
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x.pow(3))))


def sines(x, count):
    """Autograd keeps `x` and all but the last sine."""
    for _ in range(count):
        x = x.sin()
    return x * 2


# With the number of tensors that are kept.
FUNCTIONS = {
    "gelu": (lambda x, w: gelu(x), 1),
    "the longest chain": (lambda x, w: sines(x, MOST_REPEATED_OPS + 1), 1),
    "a longer chain": (lambda x, w: sines(x, MOST_REPEATED_OPS + 2), 2),
    "a product reads it": (lambda x, w: gelu(x) @ w, 3),
    "two sources": (lambda x, w: (x.sin() * w).sin(), 3),
    "the source is not kept": (lambda x, w: (x * 2).tanh(), 1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_cheap_functions_of_a_kept_tensor_are_not_kept(name, dynamic):
    function, kept = FUNCTIONS[name]
    x, w = (torch.randn(24, 24, requires_grad=True) for _ in range(2))
    compiled = check_gradients(function, x, w, dynamic=dynamic)
    assert kept_bytes(compiled, x, w) // x.nbytes == kept


def test_a_source_that_the_graph_overwrites():
    def function(x):
        result = gelu(x.clone())
        x.mul_(3)
        return result.sum()

    x = torch.randn(5, 7, requires_grad=True)
    assert_same(*(torch.autograd.grad(each(x * 1), x) for each in (Compiled(function), function)))


EXTREMES = {
    "norm": lambda y, groups: torch.linalg.vector_norm(y, torch.inf, dim=1),
    "scatter": lambda y, groups: torch.zeros(4, 33).scatter_reduce(0, groups, y, "amax"),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_a_value_that_is_compared_with_its_extreme_is_kept(name):
    """PyTorch runs the lone GELU of the forward pass, and a region's differs in the last bit."""
    x, groups = torch.randn(64, 33, requires_grad=True), torch.randint(4, (64, 33))
    check_gradients(lambda x, groups: EXTREMES[name](F.gelu(x), groups), x, groups)
