"""Counts the launches of a layer in the decoding step that the benchmarks time."""

import copy
import importlib
from pathlib import Path

import pytest
import torch
from torch_checks import Compiled, assert_same

import mublaslt_mlir as ml


@torch.no_grad()
def launches_of_a_layer(monkeypatch, device, batch, dtype, tolerance, **options):
    """Kernels and library calls. The step must be one region, with eager's results and caches."""
    pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    models = importlib.import_module("workload_models")
    monkeypatch.setattr(models, "VOCABULARY", 128)
    functions, load = [], ml.Function._start

    def start(function, *arguments):
        functions.append(function)
        load(function, *arguments)

    monkeypatch.setattr(ml.Function, "_start", start)

    def launches(layers):
        monkeypatch.setattr(models.DecodingStep, "LAYERS", layers)
        eager = models.DecodingStep(models.LlamaSizes(256, 8, 2, 128), batch, 1024).to(dtype)
        model = copy.deepcopy(eager).to(device)
        compiled = Compiled(model, **options)
        inputs = torch.randint(128, (batch, 1)), torch.tensor([900])
        assert_same(compiled(*(x.to(device) for x in inputs)).cpu(), eager(*inputs), tolerance)
        assert_same([x.cpu() for x in model.buffers()], list(eager.buffers()), tolerance)
        assert compiled.report.regions == 1 and not compiled.uncompiled, compiled.report
        counters = functions[-1].counters()
        return counters["kernel_launches"] + counters["gemm_calls"]

    return launches(2) - launches(1)
