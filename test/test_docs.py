"""The manual: its Python examples run, and what it points at exists."""

import importlib.util
import re
import shutil
import subprocess
import symtable
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FRAMEWORKS = {r"\btorch\b": ["torch", "torch_mlir"], r"\bjax\b": ["jax"]}
# Pages whose shell commands run too, in the folder that their Python examples have written to.
WITH_COMMANDS = {"pytorch.md"}

# What a fragment may take for granted, where the page has not defined it.
GIVEN = {
    "ml": "import mublaslt_mlir as ml",
    "torch": "import torch",
    "model": "import torch; model = torch.nn.Sequential(torch.nn.Linear(7, 11), torch.nn.ReLU())",
    "x": "import torch; x = torch.ones(5, 7)",
}


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return [block for name, block in FENCE.findall(text) if name == language]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run(example, names):
    """Returns the missing package, if the example needs one."""
    for pattern, packages in FRAMEWORKS.items():
        for package in packages if re.search(pattern, example) else ():
            if not importlib.util.find_spec(package):
                return package
    for symbol in symtable.symtable(example, "<example>", "exec").get_symbols():
        name = symbol.get_name()
        if name in GIVEN and name not in names and not symbol.is_local():
            exec(GIVEN[name], names)
    exec(example, names)
    return None


@pytest.mark.filterwarnings("error:mublaslt leaves")
@each_page([page for page in PAGES if blocks(page, "python")])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shutil.copy(ROOT / "examples" / "mlp.mlir", tmp_path / "model.mlir")
    monkeypatch.chdir(tmp_path)
    # Dynamo would make a size dynamic that it has seen differ in an earlier test.
    if "torch" in sys.modules:
        sys.modules["torch"].compiler.reset()
    names = {"__name__": "__main__"}
    missing = {run(example, names) for example in blocks(page, "python")} - {None}
    printed = capsys.readouterr().out
    assert [shown for shown in blocks(page, "output") if shown not in printed] == [], printed
    if missing:
        pytest.skip(f"some examples need {', '.join(sorted(missing))}")
    for commands in blocks(page, "sh") if page.name in WITH_COMMANDS else ():
        subprocess.run(["bash", "-euc", commands], check=True)


@each_page(PAGES)
def test_the_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        linked = page.parent / name if name else page
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            broken.append(link)
    assert broken == []


@each_page(PAGES)
def test_the_named_source_files_exist(page):
    folders = "benchmarks|dialect|examples|passes|python|runtime|scripts|test"
    paths = re.findall(rf"`((?:{folders})/[\w./*-]*)`", prose(page))
    assert [path for path in paths if not any(ROOT.glob(path))] == []
