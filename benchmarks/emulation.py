"""Times emulated f32 and f64 products, and measures their errors, beside the native ones.

An error is the norm of the difference from a more precise product, over that product's norm.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timing

import mublaslt_mlir as ml
from mublaslt_mlir.probe import device_profile
from mublaslt_passes.target import profiles

FIXED_BITS = (23, 31, 39, 47, 55)
_SAMPLE = 96  # Rows and columns of the result that are checked in extended precision.


def source(element: str, size: int) -> str:
    return f"""
    !t = tensor<{size}x{size}x{element}>
    func.func @main(%a: !t, %b: !t) -> !t {{
      %zero = arith.constant dense<0.0> : !t
      %d = linalg.matmul ins(%a, %b : !t, !t) outs(%zero : !t) -> !t
      return %d : !t
    }}"""


def without_library_emulation(target: str, folder: str) -> Path:
    """The device's profile, less the library's emulation, which leaves the compiler's."""
    found = profiles.resolve(target, device_profile(target))
    signatures = {
        signature: dataclasses.replace(support, features=support.features - {"emulation"})
        for signature, support in found.signatures.items()
    }
    path = Path(folder) / "profile.json"
    path.write_text(profiles.to_json(dataclasses.replace(found, signatures=signatures)))
    return path


def routes(element: str, no_library: Path) -> dict[str, dict[str, Any]]:
    """Each route's name, and its keywords for `compile`."""
    kind = "bf16x9" if element == "f32" else "fixed_point"
    settings = {"dynamic" if element == "f64" else "slices": ml.Emulation(kind, "eager")}
    for bits in FIXED_BITS if element == "f64" else ():
        settings[f"{bits} bits"] = ml.Emulation(kind, "eager", "fixed", bits)
    found: dict[str, dict[str, Any]] = {
        "native": {},
        "performant": {"emulation": ml.Emulation(kind, "performant")},
    }
    for name, emulation in settings.items():
        found[f"compiler, {name}"] = {"emulation": emulation, "profile": no_library}
        if element == "f64":
            found[f"library, {name}"] = {"emulation": emulation}
    return found


def data_sets(element: str, size: int) -> dict[str, tuple[Any, Any]]:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, size, size), np.float32 if element == "f32" else np.float64)
    if element == "f32":
        return {"normal": (a, b), "positive": (np.abs(a), np.abs(b))}
    inner = 2.0 ** rng.integers(-12, 13, size)
    return {"normal": (a, b), "badly scaled": (a * inner, b / inner[:, None])}


def measure(element: str, flags: argparse.Namespace, no_library: Path) -> list[dict[str, Any]]:
    import torch

    device = "cuda" if flags.target == "cuda" else "cpu"
    compiled = {
        name: ml.compile(source(element, flags.size), target=flags.target, **keywords)
        for name, keywords in routes(element, no_library).items()
    }
    errors: dict[str, dict[str, float]] = {name: {} for name in compiled}
    for label, (a, b) in reversed(data_sets(element, flags.size).items()):
        exact = a[:_SAMPLE].astype(np.longdouble) @ b[:, :_SAMPLE].astype(np.longdouble)
        arguments = [torch.from_numpy(array).to(device) for array in (a, b)]
        for name, function in compiled.items():
            found = function(*arguments)[:_SAMPLE, :_SAMPLE].cpu().numpy()
            errors[name][label] = float(np.linalg.norm(found - exact) / np.linalg.norm(exact))
    contender = timing.on_gpu if device == "cuda" else timing.Contender
    calls = {name: contender(lambda f=f: f(*arguments)) for name, f in compiled.items()}
    rows = []
    for name, time in timing.compare(calls, flags.rounds).items():
        figures = "  ".join(f"{label} {error:.1e}" for label, error in errors[name].items())
        print(f"{element} {name:<20}{time:9.0f} us   {figures}", flush=True)
        rows.append({"element": element, "name": name, "wall_us": time, "errors": errors[name]})
    return rows


def draw(results: Path, output: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": timing.OURS})
    record = json.loads(results.read_text())
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(yscale="log", xlabel="milliseconds", ylabel="error on normal data")
    for route, colour in (("native", "black"), ("compiler", "#0072b2"), ("library", "#e69f00")):
        rows = [r for r in record["rows"] if r["element"] == "f64" and r["name"].startswith(route)]
        points = sorted((r["wall_us"] / 1e3, r["errors"]["normal"], r["name"]) for r in rows)
        axes.plot([p[0] for p in points], [p[1] for p in points], "o-", color=colour, label=route)
        for x, y, name in points:
            label = name.partition(", ")[2]
            axes.annotate(label, (x, y), (4, 4), textcoords="offset points", size=7, color=colour)
    axes.set_title(f"{record['title']}: f64, on {record['machine']}", fontsize=10, loc="left")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["host", "cuda"], default="cuda")
    parser.add_argument("--size", type=int, default=4096, help="M, N and K")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--draw", type=Path, help="measure nothing; draw --json into this .svg")
    flags = parser.parse_args()
    if flags.draw:
        draw(flags.json, flags.draw)
        return
    with tempfile.TemporaryDirectory() as folder:
        no_library = without_library_emulation(flags.target, folder)
        rows = [row for element in ("f32", "f64") for row in measure(element, flags, no_library)]
    timing.save(flags.json, f"A product of {flags.size} cubed", flags.target, rows=rows)


if __name__ == "__main__":
    main()
