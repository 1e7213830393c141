"""Random graphs of the operations that fuse. They are on integers, so results are exact."""

import numpy as np
from kernel_programs import Program

SIZES = (1, 2, 3, 4, 5, 8, 12, 16, 17, 32, 48)
MOST_ELEMENTS = 20_000


def _list(items):
    return ", ".join(map(str, items))


class Graph(Program):
    def __init__(self, seed, steps=14):
        self.random = np.random.default_rng(seed)
        super().__init__(dynamic=seed % 3 == 0)
        size = self.pick(SIZES)
        shape = [
            size if seed % 5 == 0 else self.pick(SIZES) for _ in range(self.pick([1, 2, 2, 3]))
        ]
        self.values = [self.fresh(shape)]
        moves = [self.combine] * 3 + [self.normalize] * 2
        moves += [self.shrink, self.permute, self.collapse, self.expand, self.cut, self.join]
        moves += [self.pad, self.insert, self.gather, self.number, self.in_order]
        while len(self.values) <= steps:
            value = self.pick(self.values[-self.pick([1, 1, 2, 6]) :])
            result = self.pick(moves)(value) if value.shape else self.combine(value)
            if result is not None and result.data.size <= MOST_ELEMENTS * 8:
                self.values.append(result)
        self.results = [v for v in self.values[1:-1] if self.random.random() < 0.15]
        self.results.append(self.values[-1])

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def axis(self, value):
        return self.pick([*range(value.data.ndim), value.data.ndim - 1])

    def fresh(self, shape):
        return self.argument(self.random.integers(-99, 99, shape, dtype=np.int32))

    def combine(self, value):
        def broadcasts(other):
            pairs = zip(other.shape[::-1], value.shape[::-1], strict=False)
            return other.data.ndim <= value.data.ndim and all(a in (1, b) for a, b in pairs)

        other = self.pick([v for v in [*self.values, value] if broadcasts(v)])
        if self.random.random() < 0.3 and len(self.arguments) < 8:
            other = self.fresh([self.pick([size, size, 1]) for size in value.shape])
        if self.random.random() < 0.25:
            body = "%k = arith.constant 7 : i32\n%q = arith.floordivsi %a, %k : i32\n"
            body += "%r = arith.xori %q, %b : i32"
            return self.map(body, value.data // np.int32(7) ^ other.data, value, other)
        op, function = self.pick([("addi", np.add), ("subi", np.subtract), ("maxsi", np.maximum)])
        return self.apply(f"arith.{op}", function(value.data, other.data), value, other)

    def shrink(self, value, keep=None):
        axes = tuple({self.axis(value) for _ in range(self.pick([1, 1, 2]))})
        keep = self.pick([True, False]) if keep is None else keep
        if self.pick([True, False]):
            data = value.data.sum(axes, np.int32, keepdims=keep, initial=5)
            return self.reduce("arith.addi", 5, data, value, axes)
        data = value.data.max(axes, keepdims=keep, initial=-50)
        return self.reduce("arith.maxsi", -50, data, value, axes)

    def normalize(self, value):
        total = self.shrink(value, keep=True)
        self.values.append(total)
        return self.apply("arith.subi", value.data - total.data, value, total)

    def in_order(self, value):
        axis, loops = self.axis(value), range(value.data.ndim)
        data = np.ones_like(value.data.take([0], axis))
        for position in range(value.shape[axis]):
            data = value.data.take([position], axis) - data
        out = self.filled([1 if n == axis else self.size(value, n) for n in loops], data, 1)
        body = "%r = arith.subi %a, %b : i32\nlinalg.yield %r : i32"
        maps = [loops, ["0" if n == axis else n for n in loops]]
        return self.generic([value], maps, [out], body, [data], [axis])[0]

    def permute(self, value):
        return self.transpose(value, self.random.permutation(value.data.ndim).tolist())

    def collapse(self, value):
        shape = value.shape
        if len(shape) < 2:
            return None
        axis = self.pick(range(len(shape) - 1))
        groups = [[n, n + 1] if n == axis else [n] for n in range(len(shape)) if n != axis + 1]
        data = value.data.reshape(*shape[:axis], -1, *shape[axis + 2 :])
        return self.op(
            data, f"tensor.collapse_shape {value.name} {groups} : {value.type} into TYPE"
        )

    def expand(self, value):
        axis, sizes = self.axis(value), self.sizes(value)
        if value.data.ndim > 3:
            return None
        whole = value.shape[axis]
        inner = self.pick([n for n in range(1, whole + 1) if whole % n == 0])
        outer = whole // inner
        if self.dynamic and outer != 1:
            outer = self.emit(f"arith.divsi {sizes[axis]}, {self.index(inner)} : index")
        sizes[axis : axis + 1] = outer, self.hidden(inner)
        groups = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(value.data.ndim)]
        data = value.data.reshape(*value.shape[:axis], -1, inner, *value.shape[axis + 1 :])
        text = f"tensor.expand_shape {value.name} {groups} output_shape [{_list(sizes)}]"
        return self.op(data, f"{text} : {value.type} into TYPE")

    def window(self, value):
        """A random slice, for NumPy and for MLIR."""
        axis, rank = self.axis(value), value.data.ndim
        start, step = self.pick([0, *range(value.shape[axis])]), self.pick([1, 1, 1, 2, 3])
        count = 1 + self.pick(range(len(range(start, value.shape[axis], step))))
        offsets, sizes, steps, where = (
            [0] * rank,
            self.sizes(value),
            [1] * rank,
            [slice(None)] * rank,
        )
        offsets[axis], sizes[axis], steps[axis] = self.hidden(start), self.hidden(count), step
        where[axis] = slice(start, start + count * step, step)
        return tuple(where), f"[{_list(offsets)}] [{_list(sizes)}] [{_list(steps)}]"

    def cut(self, value, window=None):
        where, text = window or self.window(value)
        text = f"tensor.extract_slice {value.name}{text} : {value.type} to TYPE"
        return self.op(value.data[where], text)

    def insert(self, value):
        where, text = window = self.window(value)
        piece, data = self.combine(self.cut(value, window)), value.data.copy()
        data[where] = piece.data
        text = f"tensor.insert_slice {piece.name} into {value.name}{text} : {piece.type} into TYPE"
        return self.op(data, text)

    def join(self, value):
        axis = self.axis(value)
        if value.data.size > MOST_ELEMENTS or (self.dynamic and value.shape[axis] == 1):
            return None
        other = self.pick([v for v in self.values if v.shape == value.shape])
        text = f"tensor.concat dim({axis}) {value.name}, {other.name}"
        data = np.concatenate([value.data, other.data], axis)
        return self.op(data, f"{text} : ({value.type}, {other.type}) -> TYPE")

    def pad(self, value):
        if value.data.size > MOST_ELEMENTS:
            return None
        widths = [
            (0, 0) if n == 1 else (self.pick([0, 0, 1, 8]), self.pick([0, 2])) for n in value.shape
        ]
        lows, highs = zip(*widths, strict=True)
        args = _list(f"%i{n}: index" for n in range(value.data.ndim))
        body = f"^bb0({args}):\n%k = arith.constant 9 : i32\ntensor.yield %k : i32"
        text = f"tensor.pad {value.name} low[{_list(lows)}] high[{_list(highs)}] {{\n{body}\n}}"
        return self.op(
            np.pad(value.data, widths, constant_values=9), f"{text} : {value.type} to TYPE"
        )

    def gather(self, value):
        axis, rank = self.axis(value), value.data.ndim
        picks = self.argument(self.random.integers(0, value.shape[axis], self.pick(SIZES[:7])))
        sizes = self.sizes(value)
        sizes[axis] = self.size(picks, 0)
        data = value.data.take(picks.data, axis)
        lines = [f"%i{n} = linalg.index {n} : index" for n in range(rank)]
        lines[axis] = f"%i{axis} = arith.index_cast %a : i64 to index"
        lines.append(f"%r = tensor.extract {value.name}[{_list(f'%i{n}' for n in range(rank))}]")
        body = "\n".join(lines) + f" : {value.type}\nlinalg.yield %r : i32"
        return self.generic(
            [picks], [[axis], range(rank)], [self.empty(sizes, data)], body, [data]
        )[0]

    def number(self, value):
        axis = self.axis(value)
        body = f"%i = linalg.index {axis} : index\n%n = arith.index_cast %i : index to i32\n"
        data = value.data + np.indices(value.shape, np.int32)[axis]
        return self.map(body + "%r = arith.addi %a, %n : i32", data, value)
