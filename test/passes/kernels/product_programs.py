"""Layers with few rows. Their data is small whole numbers, so that every sum is exact."""

import re

import numpy as np
from kernel_programs import DTYPES, Program
from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.transforms.memory.bufferize import Bufferize


class Layers(Program):
    """Weights are `[columns, depth]` if `along_depth`, and otherwise `[depth, columns]`."""

    def __init__(self, along_depth=True, dynamic=False):
        super().__init__(dynamic)
        self.along_depth, self.random = along_depth, np.random.default_rng(0)

    def whole(self, element, *shape, low=-3, high=4):
        return self.argument(self.random.integers(low, high, shape).astype(DTYPES[element]))

    def shape_of_weights(self, columns, depth):
        return (columns, depth) if self.along_depth else (depth, columns)

    def plain(self, element, columns, depth):
        return self.whole(element, *self.shape_of_weights(columns, depth))

    def linear(self, x, weights):
        """The sums are f32."""
        wide = weights.data.astype(np.float64)
        data = (x.data.astype(np.float64) @ (wide.T if self.along_depth else wide)).astype("f")
        sizes = [self.size(x, 0), self.size(weights, 0 if self.along_depth else 1)]
        maps = [[0, 2], [1, 2] if self.along_depth else [2, 1], [0, 1]]
        body, names = "", "%a, %b"
        if x.element != "f32":
            body = "".join(f"%{n}w = arith.extf %{n} : {x.element} to f32\n" for n in "ab")
            names = "%aw, %bw"
        body += (
            f"%p = arith.mulf {names} : f32\n%r = arith.addf %c, %p : f32\nlinalg.yield %r : f32"
        )
        return self.generic(
            [x, weights], maps, [self.filled(sizes, data, "0.0")], body, [data], [2]
        )[0]

    def arithmetic(self, op, a, b):
        function = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply}[op]
        return self.apply(f"arith.{op}", function(a.data, b.data), a, b)

    def split(self, value, axis, inner):
        shape = list(value.shape)
        shape[axis : axis + 1] = shape[axis] // inner, inner
        groups = _groups(value.data.ndim, axis)
        text = f"tensor.expand_shape {value.name} {groups} output_shape {shape}"
        return self.op(value.data.reshape(shape), f"{text} : {value.type} into TYPE")

    def merged(self, value, axis):
        shape = list(value.shape)
        shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
        text = f"tensor.collapse_shape {value.name} {_groups(len(shape), axis)}"
        return self.op(value.data.reshape(shape), f"{text} : {value.type} into TYPE")

    def joined(self, values, axis):
        names, types = (", ".join(getattr(v, field) for v in values) for field in ("name", "type"))
        data = np.concatenate([value.data for value in values], axis)
        return self.op(data, f"tensor.concat dim({axis}) {names} : ({types}) -> TYPE")

    def unpacked(self, shape, word, axis, run=1):
        """Codes of four bits, packed along `axis`. A word's codes are `run` places apart."""
        bits, shape = int(word[1:]), list(shape)
        shape[axis] //= bits // 4
        packed = self.whole(word, *shape, low=-(1 << bits - 1), high=1 << bits - 1)
        packed = self.split(packed, axis, run)
        body = "%s = arith.constant {1} : {0}\n%m = arith.constant 15 : {0}\n"
        body += "%t = arith.shrsi %a, %s : {0}\n%r = arith.andi %t, %m : {0}"
        parts = [
            self.map(body.format(word, n), packed.data >> n & 15, packed) for n in range(0, bits, 4)
        ]
        return self.merged(self.joined(parts, axis + 1), axis)

    def quantized(self, form, element, columns, depth, group=None):
        """Weights of `element`, with a scale and a zero point for each `group` of the depth."""
        shape, axis = self.shape_of_weights(columns, depth), int(self.along_depth)
        if form.startswith("f8"):
            values = self.convert("extf", self.whole(form, *shape, low=-8, high=9), element)
        elif form == "uint8":
            codes = self.whole("i8", *shape, low=-128, high=128)
            data = codes.data.view(np.uint8).astype(DTYPES[element])
            values = self.map(f"%r = arith.uitofp %a : i8 to {element}", data, codes)
        else:
            codes = {
                "int8": lambda: self.whole("i8", *shape, low=-128, high=128),
                "nibbles": lambda: self.unpacked(shape, "i8", axis),
                "nibbles of columns": lambda: self.unpacked(shape, "i8", 1 - axis),
                "nibbles in runs": lambda: self.unpacked(shape, "i8", axis, 16),
                "nibbles in halves": lambda: self.unpacked(shape, "i8", axis, depth // 2),
                "words": lambda: self.unpacked(shape, "i32", axis),
                "words of columns": lambda: self.unpacked(shape, "i32", 1 - axis),
            }[form]()
            values = self.convert("sitofp", codes, element)
        if group is None:
            return values
        values = self.split(values, axis, group)
        each = [1 if n == axis + 1 else size for n, size in enumerate(values.shape)]
        scales = self.argument((2.0 ** self.random.integers(-2, 1, each)).astype(DTYPES[element]))
        values = self.arithmetic("subf", values, self.whole(element, *each, low=0, high=9))
        return self.merged(self.arithmetic("mulf", values, scales), axis)

    def normalized(self, x, centred=False):
        """An RMSNorm with a gain, or with `centred` a LayerNorm."""

        def mean(value, body, function):
            total = self.reduce("arith.addf", "0.0", value.data.sum(1, keepdims=True), value, [1])
            head = f"%n = arith.constant {x.shape[1]}.0 : f32\n%m = arith.divf %a, %n : f32\n"
            return self.map(head + body, function(total.data / np.float32(x.shape[1])), total)

        if centred:
            x = self.arithmetic("addf", x, mean(x, "%r = arith.negf %m : f32", np.negative))
        factor = mean(self.arithmetic("mulf", x, x), "%r = math.rsqrt %m : f32", lambda m: m**-0.5)
        gain = self.whole("f32", x.shape[1])
        return self.arithmetic("mulf", self.arithmetic("mulf", x, factor), gain)

    def silu(self, x):
        body = "%n = arith.negf %a : f32\n%e = math.exp %n : f32\n%one = arith.constant 1.0 : f32\n"
        body += "%d = arith.addf %e, %one : f32\n%r = arith.divf %a, %d : f32"
        with np.errstate(over="ignore"):
            return self.map(body, x.data / (1 + np.exp(-x.data)), x)

    def fused(self, results, **options):
        """The IR once kernels are outlined."""
        with new_context(), ir.Location.unknown():
            module = ir.Module.parse(self.source(results))
            for step in Pipeline(**options).steps():
                if isinstance(step, Bufferize):
                    break
                step.run(module.operation)
            return str(module)

    def launches(self, results, **options):
        """The kind of each, in order: `matmul`, `product`, `map`, `rows` and so on."""
        pattern = r"mublaslt\.(?:(matmul) |launch @kernel_([a-z]+))"
        return ["".join(each) for each in re.findall(pattern, self.fused(results, **options))]


def _groups(count, axis):
    return [[n] if n < axis else [n, n + 1] if n == axis else [n + 1] for n in range(count)]
