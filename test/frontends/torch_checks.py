"""Runs a function through the backend and beside eager."""

import torch

from mublaslt_mlir.frontends.explanation import Explanation
from mublaslt_mlir.frontends.torch_backend import backend


class Compiled:
    """`torch.compile` with our backend, keeping the report of each graph that it compiles."""

    def __init__(self, function, *, dynamic=None, fullgraph=True, **options):
        torch.compiler.reset()
        self.graphs = []
        options["on_report"] = self.graphs.append
        self.function = torch.compile(
            function, backend=backend, dynamic=dynamic, fullgraph=fullgraph, options=options
        )

    def __call__(self, *args, **kwargs):
        return self.function(*args, **kwargs)

    @property
    def report(self):
        return Explanation.join(self.graphs)

    @property
    def uncompiled(self):
        return {op.operation for op in self.report.uncompiled}

    @property
    def fused_attentions(self):
        return sum("attention" in record.absorbed for record in self.report) // 2

    @property
    def pytorch_attentions(self):
        """Those forward ops that PyTorch's own kernels run."""
        names = (op.operation for op in self.report.uncompiled)
        return [name for name in names if "scaled_dot_product" in name and "backward" not in name]

    def assert_matmuls_lowered(self):
        report = self.report
        assert report.lowered_flops == report.total_flops > 0, report


def assert_same(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def check(function, *inputs, tolerance=1e-5, **options):
    """Compares the results with eager's, and returns the `Compiled`."""
    compiled = Compiled(function, **options)
    assert_same(compiled(*inputs), function(*inputs), tolerance)
    return compiled


def results_and_gradients(function, inputs, parameters=()):
    """A function's results, and the gradient of a fixed weighted sum of them."""
    results = function(*inputs)
    leaves = [y for y in torch.utils._pytree.tree_leaves(results) if y.requires_grad]
    weights = [torch.arange(y.numel(), device=y.device).sin().reshape(y.shape) for y in leaves]
    sources = [x for x in (*inputs, *parameters) if getattr(x, "requires_grad", False)]
    weights = [weight.to(y.dtype) for weight, y in zip(weights, leaves, strict=True)]
    return results, torch.autograd.grad(leaves, sources, weights, allow_unused=True)


def check_gradients(function, *inputs, tolerance=1e-5, **options):
    parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    compiled = Compiled(function, **options)
    outcomes = []
    for each in (compiled, function):
        torch.manual_seed(1)
        outcomes.append(results_and_gradients(each, inputs, parameters))
    assert_same(*outcomes, tolerance)
    return compiled


def kept_bytes(function, *inputs):
    """What a call keeps for its backward pass."""
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        function(*inputs)
    return sum(storage.nbytes() for storage in storages.values())
