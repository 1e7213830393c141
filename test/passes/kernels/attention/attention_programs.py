"""Attention written out in linalg, with its meaning in NumPy."""

import dataclasses

import ml_dtypes
import numpy as np

import mublaslt_mlir as ml

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
LOWEST = float(np.finfo(np.float32).min)

# Each has the lines that make %t of %s, the row %i, the column %j and the mask's element %m; the
# mask's axes and type; and the same in NumPy.
CHANGES = {
    "none": ("%t = arith.addf %s, %zero : f32", None, lambda s, i, j, m: s),
    "causal": (
        """%seen = arith.cmpi ule, %j, %i : index
           %t = arith.select %seen, %s, %hidden : f32""",
        None,
        lambda s, i, j, m: np.where(j <= i, s, -np.inf),
    ),
    "capped_window": (
        """%cap = arith.constant 50.0 : f32
           %small = arith.divf %s, %cap : f32
           %bent = math.tanh %small : f32
           %capped = arith.mulf %bent, %cap : f32
           %gap = arith.subi %i, %j : index
           %window = arith.constant WINDOW : index
           %seen = arith.cmpi ult, %gap, %window : index
           %t = arith.select %seen, %capped, %hidden : f32""",
        None,
        None,
    ),
    "padding": (
        "%t = arith.select %m, %s, %hidden : f32",
        ("bj", "i1"),
        lambda s, i, j, m: np.where(m[:, None, None, None], s, -np.inf),
    ),
    "bool": (
        "%t = arith.select %m, %s, %hidden : f32",
        ("ij", "i1"),
        lambda s, i, j, m: np.where(m, s, -np.inf),
    ),
    "additive": (
        "%t = arith.addf %s, %m : f32",
        ("bij", "f32"),
        lambda s, i, j, m: np.where(m[:, None, None] == LOWEST, LOWEST, s + m[:, None, None]),
    ),
    "alibi": (
        """%gap = arith.subi %j, %i : index
           %whole = arith.index_cast %gap : index to i64
           %distance = arith.sitofp %whole : i64 to f32
           %bias = arith.mulf %distance, %m : f32
           %biased = arith.addf %s, %bias : f32
           %seen = arith.cmpi ule, %j, %i : index
           %t = arith.select %seen, %biased, %hidden : f32""",
        ("gh", "f32"),
        lambda s, i, j, m: np.where(j <= i, s + (j - i) * m[:, :, None, None], -np.inf),
    ),
}


@dataclasses.dataclass(frozen=True)
class Case:
    """Axes are b, the groups g, a group's heads h, queries i, keys j, and the widths d and e."""

    i: int
    j: int
    d: int = 16
    e: int = 16
    b: int = 1
    g: int = 1
    h: int = 1
    element: str = "f32"
    change: str = "none"
    dynamic: str = ""
    window: int = 100
    layouts: tuple = ("bghid", "bgjd", "bgje", "bghie")

    @property
    def scale(self):
        return max(self.d, 1) ** -0.5

    def shape(self, axes):
        return [getattr(self, axis) for axis in axes]

    def _type(self, axes, element):
        sizes = ("?" if axis in self.dynamic else getattr(self, axis) for axis in axes)
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{element}>"

    @property
    def source(self):
        (q, k, v, o), t, s = self.layouts, self.element, "bghij"
        lines, mask, _ = CHANGES[self.change]
        typed = {"q": (q, t), "k": (k, t), "v": (v, t)} | ({"mask": mask} if mask else {})
        arguments = ", ".join(f"%{name}: {self._type(*each)}" for name, each in typed.items())
        text = [f"func.func @attend({arguments}) -> {self._type(o, t)} {{"]
        text += ["%zero = arith.constant 0.0 : f32", "%hidden = arith.constant 0xFF800000 : f32"]
        text += [f"%scale = arith.constant {self.scale:.9e} : f32"]
        for axis in self.dynamic:
            name = next(name for name, (axes, _) in typed.items() if axis in axes)
            text.append(f"%axis_{axis} = arith.constant {typed[name][0].index(axis)} : index")
            text.append(f"%n{axis} = tensor.dim %{name}, %axis_{axis} : {self._type(*typed[name])}")

        def step(name, inputs, axes, element, body, zeroed=False):
            loops = "".join(dict.fromkeys(axes + "".join(typed[each][0] for each in inputs)))
            typed[name], of_type = (axes, element), self._type(axes, element)
            sizes = ", ".join(f"%n{axis}" for axis in axes if axis in self.dynamic)
            text.append(f"%{name}_out = tensor.empty({sizes}) : {of_type}")
            out = f"%{name}_out"
            if zeroed:
                text.append(
                    f"{out}0 = linalg.fill ins(%zero : f32) outs({out} : {of_type}) -> {of_type}"
                )
                out += "0"
            maps = (
                f"affine_map<({', '.join(loops)}) -> ({', '.join(typed[each][0])})>"
                for each in (*inputs, name)
            )
            kinds = ", ".join('"parallel"' if loop in axes else '"reduction"' for loop in loops)
            types = ", ".join(self._type(*typed[each]) for each in inputs)
            names = ", ".join(
                f"%{n}: {typed[each][1]}" for n, each in zip("xm", inputs, strict=False)
            )
            text.append(f"""%{name} = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                iterator_types = [{kinds}]}}
                ins({", ".join(f"%{each}" for each in inputs)} : {types}) outs({out} : {of_type}) {{
              ^bb0({names}, %old: {element}):
                {body}
                linalg.yield %t : {element}
              }} -> {of_type}""")

        def product(name, inputs, axes):
            body = "%p = arith.mulf %x, %m : f32"
            if t != "f32":
                body = "".join(f"%w{n} = arith.extf %{n} : {t} to f32\n" for n in "xm")
                body += "%p = arith.mulf %wx, %wm : f32"
            step(name, inputs, axes, "f32", body + "\n%t = arith.addf %old, %p : f32", zeroed=True)

        def narrowed(name, source):
            if t == "f32":
                return source
            step(name, [source], typed[source][0], t, f"%t = arith.truncf %x : f32 to {t}")
            return name

        product("scores", ["q", "k"], s)
        body = "%i = linalg.index 3 : index\n%j = linalg.index 4 : index\n"
        body += "%s = arith.mulf %x, %scale : f32\n" + lines.replace("WINDOW", str(self.window))
        step("changed", ["scores", *(["mask"] if mask else [])], s, "f32", body)
        scores = self._type(s, "f32")
        text.append(
            f"%shares = linalg.softmax dimension(4) ins(%changed : {scores}) "
            f"outs(%changed_out : {scores}) -> {scores}"
        )
        typed["shares"] = s, "f32"
        product("mixed", [narrowed("weights", "shares"), "v"], o)
        result = narrowed("result", "mixed")
        return "\n".join([*text, f"return %{result} : {self._type(o, t)}", "}"])

    def inputs(self, seed=0):
        random = np.random.default_rng(seed)
        arrays = [
            random.standard_normal(self.shape(axes), np.float32).astype(DTYPES[self.element])
            for axes in self.layouts[:3]
        ]
        rows, columns = np.arange(self.i)[:, None], np.arange(self.j)
        lengths = np.linspace(self.j // 2 + 1, self.j, self.b)
        masks = {
            "padding": lambda: columns < lengths[:, None],
            "bool": lambda: columns <= rows + max(self.j - self.i, 0),
            # The last rows of the first entry are wholly masked.
            "additive": lambda: (
                np.float32(LOWEST)
                * ((columns >= lengths[:, None, None]) | (rows >= lengths[:, None, None]))
            ),
            "alibi": lambda: random.random((self.g, self.h), np.float32) / 4,
        }
        return arrays + ([masks[self.change]()] if self.change in masks else [])

    def expected(self, q, k, v, mask=None):
        q_axes, k_axes, v_axes, out_axes = self.layouts
        q, k, v = (each.astype(np.float64) for each in (q, k, v))
        scores = np.einsum(f"{q_axes},{k_axes}->bghij", q, k, optimize=True) * self.scale
        i, j = np.arange(self.i)[:, None], np.arange(self.j)
        if self.change == "capped_window":
            scores = np.where((j <= i) & (i - j < self.window), 50 * np.tanh(scores / 50), -np.inf)
        else:
            scores = CHANGES[self.change][2](scores, i, j, mask)
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        return np.einsum(f"bghij,{v_axes}->{out_axes}", weights, v, optimize=True)

    def check(self, target, inputs=None, **options):
        """Returns the function, which must have fused it and give the right values."""
        function = ml.compile(self.source, target, require="attention:2", **options)
        inputs = inputs or self.inputs()
        # A weight and the result are each rounded once.
        error = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.6e-2}[self.element]
        found = function(*inputs).astype(np.float64)
        np.testing.assert_allclose(found, self.expected(*inputs), rtol=0, atol=error)
        return function
