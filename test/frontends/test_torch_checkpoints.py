"""Real checkpoints match eager. MUBLASLT_TEST_ALL_MODELS=1 adds the slower ones."""

import os
import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch_checks import Compiled

transformers = pytest.importorskip("transformers")

slow = pytest.mark.skipif(
    not os.environ.get("MUBLASLT_TEST_ALL_MODELS"), reason="MUBLASLT_TEST_ALL_MODELS is not set"
)

SENTENCES = [
    "A compiler sees the whole program.",
    "Libraries offer one call at a time, and no more.",
]


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


def load(kind, name):
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32).eval()


def tokenize(name, sentences):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return tokenizer(sentences, padding=len(sentences) > 1, return_tensors="pt")


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def assert_compiled(compiled):
    report = compiled.report
    assert report.lowered_flops >= 0.95 * report.total_flops > 0, report


def check_model(model, **inputs):
    compiled = Compiled(model)
    assert_close(compiled(**inputs)[0], model(**inputs)[0])
    assert_compiled(compiled)
    return compiled


def test_minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = load("AutoModel", name)
    compiled = check_model(model, **tokenize(name, SENTENCES))
    assert (len(compiled.report), compiled.report.regions) == (6 * 8 + 1, 1)
    assert sum("gelu_erf" in record.absorbed for record in compiled.report) == 6

    for count in (3, 4):
        inputs = tokenize(name, [SENTENCES[0] * n for n in range(1, count + 1)])
        assert_close(compiled(**inputs)[0], model(**inputs)[0])
    assert len(compiled.graphs) == 2, "one static graph, then one for every size"
    assert_compiled(compiled)


def test_distilgpt2_generates_with_its_cache():
    name = "distilbert/distilgpt2"
    model = load("AutoModelForCausalLM", name)
    settings = {"max_new_tokens": 10, "do_sample": False, "pad_token_id": 50256, "use_cache": True}
    settings |= {"output_logits": True, "return_dict_in_generate": True}
    inputs = tokenize(name, SENTENCES[:1])
    expected = model.generate(**inputs, **settings)

    # `torch.compile(model).generate` would call the original forward, and compile nothing.
    compiled = Compiled(model.forward)
    model.forward = compiled.function
    actual = model.generate(**inputs, **settings)
    assert torch.equal(actual.sequences, expected.sequences)
    assert_close(actual.logits, expected.logits)
    assert 2 <= len(compiled.graphs) <= 3, "the prompt, the first step, and every later step"
    assert all((len(graph), graph.regions) == (6 * 6 + 1, 1) for graph in compiled.graphs)
    assert_compiled(compiled)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_step_with_a_static_cache_is_one_region(device):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 200, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.LlamaForCausalLM(config).eval().to(device)
    prompt = torch.tensor([[5, 9, 7]], device=device)
    settings = {"max_new_tokens": 6, "do_sample": False, "cache_implementation": "static"}
    settings |= {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    expected = model.generate(prompt, **settings)

    compiled = Compiled(model.forward, dynamic=False)
    model.forward = compiled.function
    assert_close(model.generate(prompt, **settings).logits, expected.logits)
    _prompt, step = compiled.graphs
    assert step.regions == 1 and not step.uncompiled, step


@slow
def test_smollm2_generates_eagers_tokens(monkeypatch, capsys):
    example = Path(__file__).parents[2] / "examples" / "11_generate_text.py"
    monkeypatch.setattr(sys, "argv", [example.name, "--tokens", "16"])
    runpy.run_path(str(example), run_name="__main__")
    in_f32 = capsys.readouterr().out.partition("int8 weights:")[0]
    assert "regions in a step: 1; eager's tokens: True" in in_f32


@slow
def test_vit():
    model = load("AutoModelForImageClassification", "google/vit-base-patch16-224")
    check_model(model, pixel_values=torch.rand(1, 3, 224, 224) * 2 - 1)


@slow
def test_t5():
    name = "google-t5/t5-small"
    source = tokenize(name, ["translate English to German: " + text * 4 for text in SENTENCES])
    target = tokenize(name, ["<pad> Ein Compiler sieht das Programm.", "<pad> Bibliotheken"])
    model = load("AutoModelForSeq2SeqLM", name)
    check_model(model, **source, decoder_input_ids=target.input_ids)


@slow
def test_whisper_encoder():
    name = "openai/whisper-tiny"
    seconds = torch.arange(5 * 16000) / 16000
    chirp = torch.sin(2000 * seconds * (1 + seconds)) / 4 + torch.randn_like(seconds) / 50
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extract(chirp.numpy(), sampling_rate=16000, return_tensors="pt")
    encoder = load("AutoModel", name).encoder
    compiled = Compiled(encoder)
    actual, expected = compiled(**features)[0], encoder(**features)[0]
    # Relative to the largest value, which is 17. Element by element, eager is itself 5e-4 from f64,
    # and its own two attention kernels are 1.2e-3 apart.
    assert (actual - expected).abs().max() <= 1e-4 * expected.abs().max()
    assert_compiled(compiled)
