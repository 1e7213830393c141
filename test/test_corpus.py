"""Exported programs give their frameworks' results, and fuse what they should."""

from collections import Counter

import numpy as np
import pytest

import mublaslt_mlir as ml
from corpus_cases import CASES

WITH_REFERENCE = [name for name, case in CASES.items() if case.has_reference]
MINILM = [name for name in CASES if name.startswith("minilm_l6")]
# The test SDK compiles each program's kernels with the C++ compiler, which is slow.
ON_THE_TEST_SDK = [
    "linear_gelu_erf",
    "linear_relu_bf16",
    "baddbmm",
    "matmul_dynamic",
    "mlp_frozen_weights",
    "train_mlp_gelu",
    "bert_layer_eager_dynamic_keeplinear",
    "llama_layer_bf16",
]


def check_fusions(case, report):
    assert [record.lowered for record in report] == [True] * case.manifest["contractions"]
    absorbed = Counter(name for record in report for name in record.absorbed)
    assert not Counter(case.manifest["absorbs"]) - absorbed


@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_on_the_host(name):
    case = CASES[name]
    compiled = ml.compile(case.path)
    check_fusions(case, compiled.report)
    case.check(compiled(*case.arguments()))


@pytest.mark.gpu
@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_on_cuda(name):
    case = CASES[name]
    compiled = ml.compile(case.path, target="cuda")
    assert all(record.lowered for record in compiled.report)
    for _ in range(4):  # Later calls replay a graph.
        case.check(compiled(*case.arguments()))


@pytest.mark.parametrize("name", ON_THE_TEST_SDK)
def test_on_the_musa_test_sdk(name, musa):
    case = CASES[name]
    case.check(ml.compile(case.path, target=musa)(*case.arguments()))


@pytest.fixture(scope="module")
def minilm():
    """The checkpoint's arrays by name, with a batch of padded text and the model's result."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    inputs = {
        "input_ids": torch.randint(30522, (2, 128), generator=torch.Generator().manual_seed(0)),
        "attention_mask": (torch.arange(128) < torch.tensor([[128], [77]])).long(),
    }
    with torch.no_grad():
        expected = model(**inputs).last_hidden_state.numpy()
    return {key: value.numpy() for key, value in (model.state_dict() | inputs).items()}, expected


@pytest.mark.parametrize("name", MINILM)
def test_minilm_matches_its_checkpoint(name, minilm):
    case, (arrays, expected) = CASES[name], minilm
    compiled = ml.compile(case.path)
    check_fusions(case, compiled.report)
    found = compiled(*(arrays[argument["name"]] for argument in case.manifest["arguments"]))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
