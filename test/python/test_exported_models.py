"""From a `.pt2` file, through the tools, to a C program.

MUBLASLT_TEST_ALL_MODELS=1 adds BERT and SmolLM2 with their real weights.
"""

import copy
import os
import subprocess

import numpy as np
import pytest
from test_ahead_of_time import all_results, build_program, main, needs_tools, run_program

import mublaslt_mlir as ml
from mublaslt_mlir.tools import run as run_tool

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

slow = pytest.mark.skipif(
    not os.environ.get("MUBLASLT_TEST_ALL_MODELS"), reason="MUBLASLT_TEST_ALL_MODELS is not set"
)
SMALL = {"vocab_size": 99, "hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2}


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def small_bert():
    return transformers.BertModel(transformers.BertConfig(**SMALL, num_attention_heads=3))


def small_llama():
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**SMALL, **heads, tie_word_embeddings=True, use_cache=False)
    return transformers.LlamaForCausalLM(config)


def bert():
    return transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")


def smollm2():
    return transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32, use_cache=False
    )


def tokens(model, rows, length, masked):
    inputs = {"input_ids": torch.randint(model.config.vocab_size, (rows, length))}
    if masked:
        inputs["attention_mask"] = torch.ones(rows, length, dtype=torch.int64)
        inputs["attention_mask"][-1, -3:] = 0
    return inputs


@needs_tools
@pytest.mark.parametrize(
    ("make", "masked"),
    [
        (small_bert, True),
        (small_llama, False),
        pytest.param(bert, True, marks=slow),
        pytest.param(smollm2, True, marks=slow),
    ],
)
def test_a_c_program_matches_eager_at_two_lengths(make, masked, tmp_path, capsys):
    model = make().eval()
    example = tokens(model, 2, 9, masked)
    shapes = dict.fromkeys(example, (torch.export.Dim.DYNAMIC,) * 2)
    exported = torch.export.export(model, (), example, dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "model.pt2")
    cases = [tokens(model, 1, 7, masked), tokens(model, 3, 70, masked)]
    expected = [each.numpy() for case in cases for each in model(**case).to_tuple()]
    attentions, size = model.config.num_hidden_layers, sum(x.nbytes for x in model.parameters())
    del model, exported

    flags = "--require", f"lowered,attention:{2 * attentions}"
    assert main(tmp_path / "model.pt2", "-o", tmp_path / "model.o", *flags) == 0
    weights = np.memmap(tmp_path / "model.safetensors", mode="r")
    header = 8 + int(weights[:8].view(np.int64)[0])
    assert size <= weights.size - header < size + 10_000, "tied weights are stored once"
    program = build_program(tmp_path / "model.o", capsys)
    found = all_results(run_program(program, [x.numpy() for case in cases for x in case.values()]))
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(7, 11)
        self.register_buffer("total", torch.ones(11))

    def forward(self, x):
        self.total += self.linear(x).sum(0)
        return self.total * 2


@pytest.fixture
def total(tmp_path):
    model, shapes = Total(), [{0: torch.export.Dim("rows", max=64)}]
    exported = torch.export.export(model, (torch.ones(5, 7),), dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "total.pt2")
    return model, tmp_path / "total.pt2"


@needs_tools
def test_a_c_program_keeps_state_and_checks_its_weights(target, total, tmp_path, capsys):
    model, path = total
    assert main(path, "-o", tmp_path / "libmodel.so", "--target", target) == 0
    assert "total, in place" in (tmp_path / "model.h").read_text()
    assert len({(tmp_path / f"model.{x}").stat().st_mode for x in ("h", "safetensors")}) == 1
    program = build_program(tmp_path / "libmodel.so", capsys)
    inputs = [torch.randn(rows, 7) for rows in (3, 1, 9)]
    found = all_results(run_program(program, [x.numpy() for x in inputs]))
    np.testing.assert_allclose(found, [model(x) for x in inputs], atol=1e-5)

    whole, damaged = (tmp_path / "model.safetensors").read_bytes(), tmp_path / "damaged"
    for data, message in [
        (b"", "no safetensors file"),
        (whole[:40], "cut off"),
        (whole[:-4], "cut off"),
        (whole.replace(b"linear.bias", b"linear.boas"), "linear.bias: the file has no such"),
        (whole.replace(b"[11,7]", b"[11,8]"), "do not fit its shape"),
    ]:
        damaged.write_bytes(data)
        done = subprocess.run([program, damaged], input="", capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr


def test_it_runs_from_the_file_and_from_its_linalg(total, tmp_path):
    model, path = total
    x, output = torch.randn(3, 7), tmp_path / "out.npz"
    expected = copy.deepcopy(model)(x)
    torch.testing.assert_close(ml.compile(path)(x), expected)

    np.savez(tmp_path / "in.npz", arg0=x.numpy())
    for flags, wanted in [
        ([], copy.deepcopy(model)(torch.ones(5, 7))),
        (["--inputs", str(tmp_path / "in.npz")], expected),
    ]:
        assert run_tool.main([str(path), "--output", str(output), *flags]) == 0
        np.testing.assert_allclose(np.load(output)["out0"], wanted, atol=1e-5)

    assert main(path, "-o", tmp_path / "total.mlir") == 0
    assert "linalg.matmul" in (tmp_path / "total.mlir").read_text()
    with pytest.importorskip("safetensors").safe_open(tmp_path / "total.safetensors", "pt") as file:
        weights = [file.get_tensor(name) for name in file.metadata()["arguments"].split(",")]
    torch.testing.assert_close(ml.compile(tmp_path / "total.mlir")(x, *weights)[0], expected)
