"""Reduces TableGen's records to what the Python package needs, as JSON in a C++ literal.

The build runs it: describe_ods.py OUTPUT LLVM_TBLGEN [ARGUMENT...]
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

output, *tablegen = sys.argv[1:]
RECORDS = json.loads(subprocess.check_output([*tablegen, "--dump-json"]))


def ours(base: str) -> list[Any]:
    """In the order of the source."""
    found = [RECORDS[name] for name in RECORDS["!instanceof"][base] if name.startswith("Mublaslt_")]
    return sorted(found, key=place)


def place(definition: Any) -> tuple[str, int]:
    file, _, line = definition["!locs"][0].rpartition(":")
    return Path(file).name, int(line)


def record(reference: Any) -> Any:
    return RECORDS[reference["def"]]


def words(enum: Any) -> dict[int, str]:
    return {case["value"]: case["str"] for case in map(record, enum["enumerants"])}


def op(definition: Any) -> dict[str, Any]:
    operands, attributes = {}, {}
    for reference, name in definition["arguments"]["args"]:
        argument = record(reference)
        bases = argument["!superclasses"]
        if "Attr" not in bases:
            operands[name] = next((x for x in ("Optional", "Variadic") if x in bases), "Single")
            continue
        base = record(argument["baseAttr"]) if "OptionalAttr" in bases else argument
        # An absent enumeration stands for its case 0, if it has one.
        default = words(record(base["enum"])).get(0) if "enum" in base else None
        attributes[name] = (base.get("mnemonic") or base["!name"], default)
    has_segments = any(trait["def"] == "AttrSizedOperandSegments" for trait in definition["traits"])
    return {
        "operands": operands,
        "attributes": attributes,
        "has_segments": has_segments,
        "regions": len(definition["regions"]["args"]),
    }


def activation(row: Any) -> dict[str, Any]:
    curve = record(row["curve"])
    return {key: row[key] for key in ("word", "title", "family")} | {
        "backward": f"d{row['word']}" if row["backward"] else None,
        "curve": curve["kind"],
        "scales": [float(scale) for scale in curve["scales"]],
        "cubic": float(curve["cubic"]),
    }


sections = [("", RECORDS["Mublaslt_Dialect"])]
sections += [(f"mublaslt.{each['opName']}", each) for each in ours("Op")]
sections += [(f"#mublaslt.{each['mnemonic']}", each) for each in ours("AttrDef")]
definitions = {
    "manual": [(heading, each["summary"], each["description"]) for heading, each in sections],
    "ops": {f"mublaslt.{each['opName']}": op(each) for each in ours("Op")},
    "enums": {each["className"]: words(each) for each in ours("EnumInfo")},
    "activations": [activation(record(row)) for row in RECORDS["Mublaslt_Activations"]["rows"]],
}
Path(output).write_text(f'R"json({json.dumps(definitions)})json"\n')
