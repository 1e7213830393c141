"""Builds linalg programs together with the results that NumPy gives for them."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import mublaslt_mlir as ml

DTYPES = {
    "f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2,
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "complex<f32>": np.complex64, "complex<f64>": np.complex128,
}  # fmt: skip
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


@dataclass(eq=False)
class Value:
    name: str
    data: np.ndarray
    type: str

    @property
    def shape(self):
        return self.data.shape

    @property
    def element(self):
        return NAMES[self.data.dtype]


def _list(items):
    return ", ".join(map(str, items))


class Program:
    """With `dynamic`, every size but 1 is hidden from the compiler."""

    def __init__(self, dynamic=False):
        self.dynamic = dynamic
        self.arguments, self.lines = [], []

    def type(self, shape, element):
        sizes = ["?" if self.dynamic and size != 1 else size for size in shape]
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{element}>"

    def emit(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def op(self, data, text):
        """`TYPE` in the text stands for the result's type."""
        data = np.asarray(data)
        type = self.type(data.shape, NAMES[data.dtype])
        return Value(self.emit(text.replace("TYPE", type)), data, type)

    def argument(self, data):
        data = np.asarray(data)
        type = self.type(data.shape, NAMES[data.dtype])
        self.arguments.append(Value(f"%arg{len(self.arguments)}", data, type))
        return self.arguments[-1]

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def size(self, value, axis):
        if not self.dynamic or value.shape[axis] == 1:
            return value.shape[axis]
        return self.emit(f"tensor.dim {value.name}, {self.index(axis)} : {value.type}")

    def sizes(self, value):
        return [self.size(value, axis) for axis in range(value.data.ndim)]

    def hidden(self, size):
        return self.index(size) if self.dynamic and size != 1 else size

    def empty(self, sizes, data):
        dynamic = [size for size in sizes if isinstance(size, str)]
        return self.op(data, f"tensor.empty({_list(dynamic)}) : TYPE")

    def generic(self, ins, maps, outs, body, results, reduced=()):
        """The body names the operands %a, %b, %c... Maps list loops' numbers, or expressions."""
        loops = max((n for each in maps for n in each if isinstance(n, int)), default=-1) + 1
        dims = _list(f"d{n}" for n in range(loops))
        spelled = [_list(f"d{n}" if isinstance(n, int) else n for n in each) for each in maps]
        kinds = _list('"reduction"' if n in reduced else '"parallel"' for n in range(loops))
        args = _list(f"%{chr(97 + n)}: {v.element}" for n, v in enumerate([*ins, *outs]))

        def clause(word, values):
            names, types = _list(v.name for v in values), _list(v.type for v in values)
            return f"{word}({names} : {types})" if values else ""

        name = f"%v{len(self.lines)}"
        self.lines.append(
            f"{name}:{len(outs)} = linalg.generic {{indexing_maps = "
            f"[{_list(f'affine_map<({dims}) -> ({each})>' for each in spelled)}], "
            f"iterator_types = [{kinds}]}} {clause('ins', ins)} {clause('outs', outs)} {{\n"
            f"^bb0({args}):\n{body}\n}} -> ({_list(v.type for v in outs)})"
        )
        pairs = enumerate(zip(results, outs, strict=True))
        return [Value(f"{name}#{n}", np.asarray(data), out.type) for n, (data, out) in pairs]

    def map(self, body, data, *ins):
        """Broadcasts as NumPy does. The body defines %r."""
        data = np.asarray(data)
        rank, maps, sizes = data.ndim, [], [1] * data.ndim
        for value in ins:
            axes = list(enumerate(value.shape, start=rank - value.data.ndim))
            maps.append([n if size == data.shape[n] else "0" for n, size in axes])
            for own, (n, size) in enumerate(axes):
                if size != 1 and sizes[n] == 1:
                    sizes[n] = self.size(value, own)
        body = f"{body}\nlinalg.yield %r : {NAMES[data.dtype]}"
        return self.generic(ins, [*maps, range(rank)], [self.empty(sizes, data)], body, [data])[0]

    def apply(self, op, data, *ins):
        operands = _list(f"%{chr(97 + n)}" for n in range(len(ins)))
        return self.map(f"%r = {op} {operands} : {ins[0].element}", data, *ins)

    def convert(self, op, value, element):
        data = value.data.astype(DTYPES[element])
        return self.map(f"%r = arith.{op} %a : {value.element} to {element}", data, value)

    def filled(self, sizes, data, literal):
        empty = self.empty(sizes, data)
        dialect = "complex" if "complex" in empty.element else "arith"
        scalar = self.emit(f"{dialect}.constant {literal} : {empty.element}")
        text = f"linalg.fill ins({scalar} : {empty.element}) outs({empty.name} : TYPE) -> TYPE"
        return self.op(data, text)

    def reduce(self, op, init, data, value, axes):
        """`data` shows whether the reduced axes are kept."""
        data, loops = np.asarray(data), range(value.data.ndim)
        kept = [n for n in loops if data.ndim == len(loops) or n not in axes]
        out = self.filled([1 if n in axes else self.size(value, n) for n in kept], data, init)
        body = f"%r = {op} %a, %b : {value.element}\nlinalg.yield %r : {value.element}"
        maps = [loops, ["0" if n in axes else n for n in kept]]
        return self.generic([value], maps, [out], body, [data], axes)[0]

    def transpose(self, value, order):
        out = self.empty([self.size(value, n) for n in order], value.data.transpose(order))
        operands = f"ins({value.name} : {value.type}) outs({out.name} : TYPE)"
        return self.op(out.data, f"linalg.transpose {operands} permutation = [{_list(order)}]")

    def source(self, results):
        parameters = _list(f"{v.name}: {v.type}" for v in self.arguments)
        types, body = _list(v.type for v in results), "\n".join(self.lines)
        ending = f"return {_list(v.name for v in results)} : {types}"
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}\n{ending}\n}}"

    def run(self, results, target, **options):
        function = ml.compile(self.source(results), target=target, **options)
        found = function(*(argument.data for argument in self.arguments))
        return found if isinstance(found, tuple) else (found,)

    def check(self, results, target, rtol=0.0, atol=0.0, **options):
        found = self.run(results, target, **options)
        for number, (got, value) in enumerate(zip(found, results, strict=True)):
            assert (got.dtype, got.shape) == (value.data.dtype, value.shape)
            message = f"result {number}: {value.name}"
            if got.dtype.kind in "ib":
                np.testing.assert_array_equal(got, value.data, err_msg=message)
            else:
                wide = np.complex128 if got.dtype.kind == "c" else np.float64
                pair = got.astype(wide), value.data.astype(wide)
                np.testing.assert_allclose(*pair, rtol=rtol, atol=atol, err_msg=message)


def minus_infinity(element):
    data = np.array(-np.inf, DTYPES[element])
    return f"0x{int(data.view(f'u{data.itemsize}')):X}"


def chain_of_reductions(rows, count):
    """A program that is one kernel, each of whose sums needs the one before, and its result."""
    program = Program()
    value = x = program.argument(np.random.default_rng(0).integers(-9, 9, (rows, 4096)))
    for _ in range(count):
        total = program.reduce("arith.addi", 0, value.data.sum(1, keepdims=True), value, [1])
        value = program.apply("arith.xori", x.data ^ total.data, x, total)
    return program, value
