"""Draws the results that other benchmarks wrote with --json, one panel for each file."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from timing import FORMAT_VERSION, OURS

PEERS = {
    "eager": ("PyTorch eager", "#0072b2"),
    "inductor": ("Inductor", "#e69f00"),
    "inductor_frozen": ("Inductor, frozen", "#f0e442"),
    "inductor_tuned": ("Inductor, frozen and tuned", "#56b4e9"),
    "inductor_graphs": ("Inductor with graphs", "#d55e00"),
    "inductor_graphs_tuned": ("Inductor with graphs, tuned", "#882255"),
    "xla": ("XLA", "#009e73"),
    "addmm_activation": ("torch._addmm_activation", "#cc79a7"),
    "direct": ("the library, called directly", "#777777"),
}


def draw(axes: Any, record: dict[str, Any]) -> None:
    times = [row["wall_us"] for row in record["rows"]]
    peers = [name for name in PEERS if any(name in row for row in times)]
    width = 0.8 / max(len(peers), 1)
    for position, name in enumerate(peers):
        timed = {index: row for index, row in enumerate(times) if name in row}
        ratios = [row[name] / row[OURS] for row in timed.values()]
        places = [index - 0.4 + width * (position + 0.5) for index in timed]
        label, colour = PEERS[name]
        bars = axes.bar(places, [r - 1 for r in ratios], width, 1, label=label, color=colour)
        labels, is_crowded = [f"{ratio:.2f}" for ratio in ratios], len(peers) * len(times) > 40
        axes.bar_label(bars, labels, fontsize=6, padding=1, rotation=90 * is_crowded)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    axes.set_yticks([0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20])
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.yaxis.set_minor_locator(NullLocator())
    shown = [1, *(row[name] / row[OURS] for row in times for name in peers if name in row)]
    axes.set_ylim(min(shown) / 1.4, max(shown) * 1.5)
    names = [row["name"].replace("_", "\n") for row in record["rows"]]
    axes.set_xticks(range(len(times)), names, fontsize=8)
    axes.set_ylabel("peer's time / ours\n(under 1 is a loss)")
    axes.set_title(f"{record['title']}, on {record['machine']}", fontsize=10, loc="left")
    axes.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True, help="an .svg or .png file")
    flags = parser.parse_args()
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS})
    figure = Figure((12, 2.8 * len(flags.results)), layout="constrained")
    for index, path in enumerate(flags.results, 1):
        record = json.loads(path.read_text())
        if record.get("version") != FORMAT_VERSION:
            parser.error(f"{path} does not hold results of version {FORMAT_VERSION}")
        draw(figure.add_subplot(len(flags.results), 1, index), record)
    figure.savefig(flags.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
