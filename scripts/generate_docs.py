"""Writes docs/dialect.md from the ODS definitions, and docs/passes.md from the pass classes.

It also writes passes/passes.json, from which the plugin registers the passes.
"""

from __future__ import annotations

import argparse
import inspect
import sys
import textwrap
from pathlib import Path

from mublaslt_dialect.definitions import MANUAL
from mublaslt_passes.bridge import describe_options, list_passes
from mublaslt_passes.ir.discardable import DECLARED
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.registry import PASSES

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "<!-- scripts/generate_docs.py writes the rest of this page. Do not edit it. -->"


def dialect_page() -> list[str]:
    parts = []
    for heading, summary, description in MANUAL:
        parts += [f"## `{heading}`", f"{summary}."] if heading else []
        parts.append(textwrap.dedent(description).strip())
    return parts


def option_table(options: list[dict[str, str]]) -> str:
    rows = ["| Option | Default | Meaning |", "|---|---|---|"]
    for option in options:
        default = f"`{option['default']}`" if option["default"] else ""
        meaning = option["help"].replace("|", r"\|")
        rows.append(f"| `{option['name']}` | {default} | {meaning} |")
    return "\n".join(rows)


def passes_page() -> list[str]:
    steps = [f"{n}. [`--{x.name}`](#--{x.name})" for n, x in enumerate(Pipeline().steps(), 1)]
    rows = ["| Attribute | On | Temporary | Meaning |", "|---|---|---|---|"]
    for each in DECLARED:
        temporary = "yes" if each.is_temporary else "no"
        rows.append(f"| `{each.name}` | {each.owner} | {temporary} | {each.meaning} |")
    parts = ["\n".join(steps), "## Attributes between passes", "\n".join(rows)]
    parts.append("A temporary attribute is gone once the module has been lowered.")
    for name, kind in PASSES.items():
        parts += [f"## `--{name}`", inspect.getdoc(kind) or ""]
        if options := describe_options(kind):
            parts.append(option_table(options))
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a page is out of date")
    check = parser.parse_args().check
    texts = {ROOT / "passes" / "passes.json": list_passes()}
    for name, parts in (("dialect.md", dialect_page()), ("passes.md", passes_page())):
        page = ROOT / "docs" / name
        by_hand = page.read_text(encoding="utf-8").partition(NOTICE)[0]
        texts[page] = by_hand + "\n\n".join([NOTICE, *parts]) + "\n"
    for path, text in texts.items():
        if not check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run scripts/generate_docs.py")


if __name__ == "__main__":
    main()
