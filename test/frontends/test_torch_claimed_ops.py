"""Values, strides and refusals agree with eager on PyTorch's samples for every claimed op.

MUBLASLT_TEST_OPINFO=all runs every sample. A number there is the seed of the part that runs.
"""

import collections
import contextlib
import copy
import os
import random
import re

import opinfo_samples as opinfo
import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch_checks import Compiled, results_and_gradients

from mublaslt_mlir.frontends.pytorch import graph_compiler
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name

pytest.importorskip("expecttest", reason="PyTorch's OpInfo database imports it")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODE = os.environ.get("MUBLASLT_TEST_OPINFO", "0")
SAMPLES_IN_A_GRAPH = 150
# An op left to PyTorch for one of these reasons would pass without having been tested.
ESCAPES = re.compile("nothing to fuse|would read no tensor|writes in place|compiling it failed")


def copies(results):
    """A view or a constant enters a region only if something there reads it."""
    return [x.clone() for x in tree_leaves(results) if isinstance(x, torch.Tensor)]


def together(samples):
    calls = [(each.op, each.args, each.kwargs) for each in samples]

    def run(anchor):
        return [copies(op(*args, **kwargs)) for op, args, kwargs in calls], -anchor.abs()

    return run


def outputs(run, samples, gradients):
    """For each sample, its results and the gradients of its operands."""
    torch.manual_seed(0)
    if not gradients:
        return [(each, []) for each in run(torch.ones(2))[0]]
    sources = [[x for x in each.tensors if x.requires_grad] for each in samples]
    (results, _), grads = results_and_gradients(run, [torch.ones(2)], tree_leaves(sources))
    remaining = iter(grads)
    return [(y, [next(remaining) for _ in x]) for y, x in zip(results, sources, strict=True)]


def pytorch_traces(samples, gradients):
    torch.compiler.reset()
    control = torch.compile(together(samples), backend="aot_eager", dynamic=False, fullgraph=True)
    with contextlib.suppress(Exception):
        return bool(outputs(control, samples, gradients))
    return False


def differentiable(sample):
    """With a gradient for each float operand that eager has one for."""
    sample = sample.mapped(torch.Tensor.detach, " with gradients")
    for x in sample.tensors:
        try:
            x.requires_grad_()
            for y in copies(sample()):
                if y.requires_grad:
                    torch.autograd.grad(y.sum(), x, retain_graph=True, allow_unused=True)
        except RuntimeError:
            x.requires_grad_(False)
    return sample


def noise_of(sample):
    """Attention's samples have scores near 100. Rounding one to f32 moves a result by 1e-4."""
    return 1e-4 if "scaled_dot_product_attention" in sample.label else 1e-5


def assert_accurate(actual, expected, exact, noise):
    """Within PyTorch's tolerance of eager, or else as near to the result in f64 as eager is."""
    if expected is None:
        assert actual is None or not actual.any()
        return
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            raise
        if not expected.is_floating_point():
            raise
        truth = exact()
        slack = (expected - truth).nan_to_num(0, 0, 0).abs().max().item()
        rtol = 4 * torch.finfo(expected.dtype).eps
        torch.testing.assert_close(
            actual.double(), truth.double(), rtol=rtol, atol=slack + noise, equal_nan=True
        )


class Trial:
    def __init__(self):
        self.faults, self.compiled_ops, self.counts = [], set(), collections.Counter()

    def run(self, samples, gradients=False):
        accepted, refused = [], {}
        for sample in samples:
            try:
                sample()
            except Exception as error:
                # A refusal needs its own graph, so one sample stands for those that are like it.
                kind = (
                    sample.label if "error" in sample.label else [x.dtype for x in sample.tensors]
                )
                refused.setdefault((sample.op, str(kind), str(error)), sample)
                self.counts["refused by eager"] += 1
            else:
                accepted.append(differentiable(sample) if gradients else sample)
        for start in range(0, len(accepted), SAMPLES_IN_A_GRAPH):
            self.compare_or_split(accepted[start : start + SAMPLES_IN_A_GRAPH], gradients)
        for (*_, message), sample in refused.items():
            self.expect_refusal(sample, message)

    def compare_or_split(self, samples, gradients):
        try:
            self.compare(samples, gradients)
        except Exception as error:
            if half := len(samples) // 2:
                self.compare_or_split(samples[:half], gradients)
                self.compare_or_split(samples[half:], gradients)
            elif pytorch_traces(samples, gradients):
                self.faults.append(f"{samples[0]}: {' '.join(repr(error).split())}")
            else:
                self.counts[f"excluded, since aot_eager fails too: {samples[0]}"] += 1

    def compare(self, samples, gradients):
        # A norm in training writes to its operands.
        own, other = ([each.mapped(copy.deepcopy) for each in samples] for _ in range(2))
        compiled = Compiled(together(own), dynamic=False)
        actual = outputs(compiled, own, gradients)
        expected = outputs(together(other), other, gradients)
        wide = []

        def exact(*path):
            if not wide:
                doubles = [each.with_floats_as(torch.float64) for each in samples]
                doubles = list(map(differentiable, doubles)) if gradients else doubles
                wide.extend(outputs(together(doubles), doubles, gradients))
            return wide[path[0]][path[1]][path[2]]

        for n, sample in enumerate(samples):
            try:
                for part in (0, 1):
                    for m, pair in enumerate(zip(actual[n][part], expected[n][part], strict=True)):
                        assert_accurate(
                            *pair, lambda path=(n, part, m): exact(*path), noise_of(sample)
                        )
                ours, eagers = (
                    [y.stride() for y in x[n][0] if y.numel()] for x in (actual, expected)
                )
                assert ours == eagers, f"the strides are {ours}, not {eagers}"
            except AssertionError as error:
                self.faults.append(f"{sample}: {' '.join(str(error).split())}")
        self.counts["compared with gradients" if gradients else "compared"] += len(samples)
        for op in compiled.report.uncompiled:
            if op.operation != "aten.clone":
                self.counts[f"left to PyTorch: {op.operation}: {op.reason}"] += 1
            if ESCAPES.search(op.reason) and op.operation != "aten.clone":
                self.faults.append(f"{op.operation} was not tested: {op.reason}")

    def expect_refusal(self, sample, message):
        self.counts["refusals compared"] += 1
        try:
            Compiled(together([sample]), dynamic=False, fullgraph=False)(torch.ones(2))
        except Exception as error:
            if "mublaslt leaves" in str(error):
                self.faults.append(f"{sample}: {error}")
        else:
            self.faults.append(f"{sample}: it ran, but eager says: {message}")


@pytest.fixture
def trial(monkeypatch, record_property):
    trial, assemble = Trial(), graph_compiler.assemble

    def note_ops(module, plan, *others):
        pending = [node for region in plan.regions for node in region.members]
        while pending:
            node = pending.pop()
            trial.compiled_ops.add((aten_name(node) or "").partition(".")[0])
            pending += plan.free.intersection(node.all_input_nodes)
        return assemble(module, plan, *others)

    monkeypatch.setattr(graph_compiler, "assemble", note_ops)
    yield trial
    for name, count in trial.counts.items():
        record_property(name, count)


def samples_of(name, dtype):
    found = []
    for info in opinfo.opinfos(name):
        plain = opinfo.samples(info, dtype)
        found += plain + opinfo.strided_variants(plain, opinfo.DTYPES.index(dtype))
    return found


def error_inputs_of(name):
    return [each for info in opinfo.opinfos(name) for each in opinfo.error_inputs(info)]


def test_every_claimed_op_has_an_opinfo():
    assert [name for name in opinfo.FAMILIES if not opinfo.opinfos(name)] == []


@pytest.mark.skipif(MODE != "all", reason="MUBLASLT_TEST_OPINFO is not 'all'")
@pytest.mark.parametrize("name", opinfo.FAMILIES if MODE == "all" else ["each op"])
def test_all_samples(name, trial):
    floats, *others = (samples_of(name, dtype) for dtype in opinfo.DTYPES)
    if name in opinfo.DIFFERENTIATED:
        trial.run(floats, gradients=True)
    else:
        others.insert(0, floats)
    trial.run([each for found in others for each in found] + error_inputs_of(name))
    assert not trial.faults, "\n".join(trial.faults)
    assert {op for op in opinfo.RULE_NAMES if opinfo.family(op) == name} <= trial.compiled_ops


@pytest.mark.skipif(MODE == "all", reason="all of them run")
def test_a_seeded_part_of_the_samples(trial):
    """Of every op, one sample in one type, and now and then an error input."""
    draw, drawn = random.Random(int(MODE)), []
    for name in opinfo.FAMILIES:
        drawn.append(draw.choice(samples_of(name, draw.choice(opinfo.DTYPES))))
        if draw.random() < 0.3 and (errors := error_inputs_of(name)):
            drawn.append(draw.choice(errors))
    trial.run(drawn)
    assert not trial.faults, "\n".join(trial.faults)
    assert trial.counts["compared"] > len(opinfo.FAMILIES) / 2
    assert len(trial.compiled_ops) > len(opinfo.FAMILIES) / 2
