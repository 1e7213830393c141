"""Ways to spell an update of a cache, each with the same update in NumPy.

Every function takes the cache, a row, a position as an index, and two positions in a tensor.
"""

from typing import NamedTuple

import numpy as np

ROWS, WIDTH = 300, 20
C, R, P = f"tensor<{ROWS}x{WIDTH}xf32>", f"tensor<{WIDTH}xf32>", "tensor<2xi32>"
PAIR = f"tensor<2x{WIDTH}xf32>"
_MAPS = {"ij": "(i, j) -> (i, j)", "j": "(i, j) -> (j)", "i": "(i) -> (i)"}


class Update(NamedTuple):
    body: str
    """It defines %new, and may define %also, another result."""
    apply: object
    """Changes the cache, and returns the other result."""
    launches: int | None = None
    """Where it takes just these launches, and no copy."""
    also: str = ""


def source(update):
    results, types = ("%new, %also", f"{C}, {update.also}") if update.also else ("%new", C)
    return f"""
    func.func @main(%cache: {C}, %row: {R}, %at: index, %places: {P}) -> ({types}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      {update.body}
      return {results} : {types}
    }}"""


def inputs(at=7, places=(ROWS - 1, 3)):
    random = np.random.default_rng(0)
    cache, row = (random.integers(-99, 99, s).astype(np.float32) for s in ((ROWS, WIDTH), WIDTH))
    return [cache, row, at, np.int32(places)]


def generic(name, ins, out, body):
    """The operands are pairs of a name and a type, and the body calls them %a, %b and so on."""
    operands = [*ins, out]
    keys = ["i" if out[1] == R else "j" if of_type == R else "ij" for _, of_type in operands]
    maps = ", ".join(f"affine_map<{_MAPS[key]}>" for key in keys)
    kinds = ", ".join(['"parallel"'] * len(keys[-1]))
    names, types = (", ".join(each[part] for each in ins) for part in (0, 1))
    arguments = ", ".join(f"%{chr(97 + n)}: f32" for n in range(len(operands)))
    return f"""{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        {f"ins({names} : {types})" * bool(ins)} outs({out[0]} : {out[1]}) {{
      ^bb0({arguments}):
        {body}
        linalg.yield %r : f32
      }} -> {out[1]}\n"""


def put(name, row, into="%cache", at="%at"):
    return f"{name} = tensor.insert_slice {row} into {into}[{at}, 0] [1, {WIDTH}] [1, 1] : {R} into {C}\n"  # noqa: E501


def get(name, of="%cache", at="%at"):
    return f"{name} = tensor.extract_slice {of}[{at}, 0] [1, {WIDTH}] [1, 1] : {C} to {R}\n"


def assign(cache, where, value):
    cache[where] = value


_ADD = "%r = arith.addf %a, %b : f32"
_SELECT = """%i = linalg.index 0 : index
    %is_row = arith.cmpi eq, %i, %at : index
    %r = arith.select %is_row, %a, %b : f32"""
_TWO_ROWS = f"%e = tensor.empty() : {PAIR}\n" + generic(
    "%rows",
    [("%row", R)],
    ("%e", PAIR),
    """%i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %f = arith.sitofp %n : i32 to f32
    %r = arith.addf %a, %f : f32""",
)
_TABLE = f"%table = tensor.expand_shape %places [[0, 1]] output_shape [2, 1] : {P} into tensor<2x1xi32>\n"  # noqa: E501
_SCATTER = f"""%new = tensor.scatter %rows into %cache[%table] scatter_dims([0]) unique
    : ({PAIR}, {C}, tensor<2x1xi32>) -> {C}\n"""

ROW_UPDATES = {
    "insert_slice": Update(put("%new", "%row"), lambda c, r, at, p: assign(c, at, r), 1),
    "two_slices": Update(
        put("%first", "%row") + put("%new", "%row", "%first", "%c1"),
        lambda c, r, at, p: assign(c, [at, 1], r),
        2,
    ),
    "add_to_a_row": Update(
        get("%old") + generic("%sum", [("%row", R)], ("%old", R), _ADD) + put("%new", "%sum"),
        lambda c, r, at, p: assign(c, at, c[at] + r),
        1,
    ),
    "row_from_another": Update(
        get("%old", at="%c1") + put("%new", "%old"), lambda c, r, at, p: assign(c, at, c[1]), 2
    ),
    "old_row_read_later": Update(
        get("%old") + put("%new", "%row") + f"%also = arith.addf %old, %row : {R}",
        lambda c, r, at, p: [c[at] + r, assign(c, at, r)][0],
        3,
        also=R,
    ),
    "new_row_read_later": Update(
        put("%new", "%row") + get("%seen", "%new") + f"%also = arith.addf %seen, %row : {R}",
        lambda c, r, at, p: [r + r, assign(c, at, r)][0],
        2,
        also=R,
    ),
    "slice_of_a_slice": Update(
        f"""%part = tensor.extract_slice %cache[4, 0] [2, {WIDTH}] [1, 1] : {C} to {PAIR}
        %changed = tensor.insert_slice %row into %part[1, 0] [1, {WIDTH}] [1, 1] : {R} into {PAIR}
        %new = tensor.insert_slice %changed into %cache[4, 0] [2, {WIDTH}] [1, 1] : {PAIR} into {C}
        """,
        lambda c, r, at, p: assign(c, 5, r),
    ),
    "insert": Update(
        f"%x = arith.constant 0.5 : f32\n%new = tensor.insert %x into %cache[%at, %c2] : {C}",
        lambda c, r, at, p: assign(c, (at, 2), 0.5),
    ),
    "select_in_outs": Update(
        generic("%new", [("%row", R)], ("%cache", C), _SELECT),
        lambda c, r, at, p: assign(c, at, r),
        1,
    ),
    "select_in_ins": Update(
        f"%e = tensor.empty() : {C}\n"
        + generic(
            "%new",
            [("%row", R), ("%cache", C)],
            ("%e", C),
            f"""%i = linalg.index 0 : index
            %narrow = arith.index_cast %i : index to i32
            %place = tensor.extract %places[%c1] : {P}
            %keeps = arith.cmpi ne, %place, %narrow : i32
            %sum = arith.addf %a, %b : f32
            %r = arith.select %keeps, %b, %sum : f32""",
        ),
        lambda c, r, at, p: assign(c, p[1], c[p[1]] + r),
        1,
    ),
    "scatter": Update(
        _TWO_ROWS + _TABLE + _SCATTER, lambda c, r, at, p: assign(c, p, [r, r + 1]), 1
    ),
    "loop": Update(
        f"""%new = scf.for %k = %c0 to %c2 step %c1 iter_args(%state = %cache) -> {C} {{
          %place = tensor.extract %places[%k] : {P}
          %to = arith.index_cast %place : i32 to index
          {put("%next", "%row", "%state", "%to")}
          scf.yield %next : {C}
        }}""",
        lambda c, r, at, p: assign(c, p, r),
    ),
    "branch": Update(
        f"""%is_late = arith.cmpi ugt, %at, %c2 : index
        %new = scf.if %is_late -> {C} {{
          {put("%next", "%row")}
          scf.yield %next : {C}
        }} else {{
          scf.yield %cache : {C}
        }}""",
        lambda c, r, at, p: assign(c, at, r),
        1,
    ),
}

WHOLE_UPDATES = {
    "generic": Update(
        generic("%new", [("%row", R)], ("%cache", C), _ADD),
        lambda c, r, at, p: assign(c, ..., c + r),
        1,
    ),
    "reversed": Update(
        f"""%last = arith.constant {ROWS - 1} : index
        %new = tensor.generate {{
        ^bb0(%i: index, %j: index):
          %from = arith.subi %last, %i : index
          %x = tensor.extract %cache[%from, %j] : {C}
          tensor.yield %x : f32
        }} : {C}""",
        lambda c, r, at, p: assign(c, ..., c[::-1].copy()),
    ),
    "old_value_read_later": Update(
        put("%new", "%row") + f"%also = arith.subf %cache, %new : {C}",
        lambda c, r, at, p: [c.copy(), assign(c, at, r)][0] - c,
        also=C,
    ),
    "product": Update(
        f"""%ones = arith.constant dense<1.0> : tensor<{WIDTH}x{WIDTH}xf32>
        %new = linalg.matmul ins(%cache, %ones : {C}, tensor<{WIDTH}x{WIDTH}xf32>)
            outs(%cache : {C}) -> {C}""",
        lambda c, r, at, p: assign(c, ..., c + c.sum(1, keepdims=True)),
    ),
}
UPDATES = ROW_UPDATES | WHOLE_UPDATES
