"""Writes single values in C. Those that depend on the lane are arrays, indexed by `j`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from mublaslt_passes.kernels.algebra import functions, narrow_floats, scalars
from mublaslt_passes.kernels.algebra.nodes import BITS, LANE, STEP, TRUE, Node, is_float, variants
from mublaslt_passes.kernels.device.expressions import c_type, expression, literal
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.writer import SUM_BLOCK, Fold, Writer

_SHORT_STEP = 32


class ValueWriter(Writer):
    """Needs the variable `failed`, and `trip` where values are saved."""

    def __init__(self, kernel: Kernel, strict: bool) -> None:
        super().__init__()
        self.width = 1
        self.slots: dict[Node, str] = {}
        self._strict = strict
        self._in_place = kernel.in_place
        exact = strict or any(
            n.attr == scalars.EXACT and n.args[0].attr == "erf" for n in kernel.nodes
        )
        self._is_coarse = not exact and all(s.value.op == "encode" for s in kernel.stores)

    def expand(self, value: Node) -> Node:
        if value.op in ("encode", "decode") and value.attr not in ("f16", "bf16"):
            return narrow_floats.expand(value)
        # The library's spends more instructions, on bits that a narrow result does not keep.
        if value.op == "call" and value.attr == "erf" and self._is_coarse:
            return functions.expand(value)
        return value

    def each(self, statement: str, wide: bool) -> None:
        self.line(f"EACH({self.width}) {statement}" if wide else statement)

    def declare(self, type: str, initial: str, wide: bool, constant: bool = True) -> str:
        name = self.fresh("v")
        if not wide:
            self.line(f"{'const ' if constant else ''}{c_type(type)} {name} = {initial};")
            return name
        self.line(f"{c_type(type)} {name}[{self.width}]; EACH({self.width}) {name}[j] = {initial};")
        return f"{name}[j]"

    def element(self, buffer: Node, offset: Node, type: str) -> str:
        return f"(({c_type(type)} *){self.names[buffer]})[(s64){self.names[offset]}]"

    def pack_type(self, type: str) -> str:
        return f"Pack<{c_type(type)}, {self.width}>"

    def write(self, value: Node) -> str:
        wide = bool(value.depends & LANE)
        match value.op:
            case "const":
                return literal(value)
            case "word":
                return self._word(value)
            case "variable":
                return "(u64)j"
            case "saved":
                return f"{self.slots[value.attr]}[trip][{'j' if wide else 0}]"
            case "fold":
                return self._fold(value)
            case "result":
                return self.names[value.args[0]].split()[int(value.attr)]
        args = [self.names[arg] for arg in value.args]
        match value.op:
            case "after" | "masked":
                return args[-1]
            case "check":
                self.each(
                    f"if ({args[0]} && !failed) failed = {self.check_code(value.attr)};", wide
                )
                return args[0]
            case "load":
                text = self.element(value.args[0], value.args[1], value.type)
                text = text if value.args[2] is TRUE else f"{args[2]} ? {text} : 0"
                return self.declare(value.type, text, wide)
            case "packed":
                return self._packed(value)
            case "encode" if wide and self.width % 2 == 0:
                values = self.declare("f32", args[0], wide).removesuffix("[j]")
                codes = self.fresh("v")
                pair = f"ENCODE_PAIR({value.attr}, {codes} + 2 * j, {values} + 2 * j)"
                self.line(f"u16 {codes}[{self.width}]; EACH({self.width // 2}) {pair}")
                return f"{codes}[j]"
        return self.declare(value.type, expression(value, args, self._strict), wide)

    def _packed(self, value: Node) -> str:
        buffer, start, guard, _ = value.args
        # Half a word takes one instruction to widen. A store to it must be seen to alias, though.
        as_words = value.type == "i16" and not self._in_place
        type = f"Pack<u32, {self.width // 2}>" if as_words else self.pack_type(value.type)
        name, text = self.fresh("v"), f"*(const {type} *)&{self.element(buffer, start, value.type)}"
        if guard is TRUE:
            self.line(f"const {type} {name} = {text};")
        else:
            self.line(f"{type} {name} = {{}}; if ({self.names[guard]}) {name} = {text};")
        return f"((u16)({name}.at[j / 2] >> j % 2 * 16))" if as_words else f"{name}.at[j]"

    @contextlib.contextmanager
    def function(
        self,
        name: str,
        words: Sequence[Node],
        threads: int,
        resident: int = 0,
        overlaps: bool = False,
    ) -> Iterator[None]:
        """The kernel's own scope. One that `overlaps` may start before the earlier ones end.

        `resident` threads must fit a multiprocessor together, or with 0 as many as can.
        """
        # A compiler may move a load through a restricted pointer to before the wait.
        pointer = "char *" if self._in_place or overlaps else "char *__restrict__ "
        parameters = [f"{pointer if n.type == 'ptr' else 'u64 '}w{n.attr[0]}" for n in words]
        bounds = f"__launch_bounds__({threads})"
        if resident:
            bounds = f"LAUNCH_BOUNDS({threads}, {resident // threads})"
        if overlaps:
            self.line(f"OVERLAPPING({name})")
        head = f'extern "C" __global__ void {bounds} {name}'
        with self.scope(f"{head}({', '.join([*parameters, 'int *status'])})"):
            self.evaluate(words)
            if overlaps:
                self.before_waiting()
                self.line("wait_for_earlier_kernels();")
            yield

    def before_waiting(self) -> None:
        """Writes what a kernel does before it waits for the earlier ones."""

    def _word(self, value: Node) -> str:
        name = f"w{value.attr[0]}"
        if value.type in ("ptr", "i64"):
            return name
        bits = f"(u{BITS[value.type]}){name}"
        return f"bits<{value.type}>({bits})" if is_float(value.type) else bits

    def accumulator(self, combiner: str, type: str, wide: bool = False) -> str:
        return self.declare(type, literal(scalars.identity(combiner, type)), wide, constant=False)

    def _fold(self, value: Node) -> str:
        fold, wide = Fold.of(value), bool(value.depends & LANE)
        states = [self.declare(n.type, self.names[n], wide, constant=False) for n in fold.inits]
        if fold.in_blocks:
            self._sum_in_blocks(fold, states, wide)
        else:
            self._steps(fold, "0", self.names[fold.extent], states, wide)
        return " ".join(states)

    def _sum_in_blocks(self, fold: Fold, totals: Sequence[str], wide: bool) -> None:
        errors = [self.accumulator("addf", init.type, wide) for init in fold.inits]
        first, extent, count = self.fresh("first"), self.names[fold.extent], str(SUM_BLOCK)
        with self.scope(f"for (u64 {first} = 0; {first} < {extent}; {first} += {count})"):
            if fold.extent.op != "const" or fold.extent.attr % SUM_BLOCK:
                left = f"{extent} - {first}"
                count = self.declare("i64", f"{left} < {count} ? {left} : {count}", False)
            blocks = [self.accumulator("addf", init.type, wide) for init in fold.inits]
            self._steps(fold, first, count, blocks, wide)
            for names in zip(totals, errors, blocks, strict=True):
                self.each(f"add_compensated({', '.join(names)});", wide)

    def _steps(self, fold: Fold, first: str, count: str, states: Sequence[str], wide: bool) -> None:
        counter = self.fresh("k")
        # A thread waits for each batch of loads, so short steps go in large batches.
        is_short = self.width * len(variants(fold.updates, STEP)) <= _SHORT_STEP
        self.line(f'_Pragma("unroll {16 if is_short else 4}")')
        with self.scope(f"for (u64 {counter} = 0; {counter} < {count}; ++{counter})"):
            self.bind(fold.step, f"({first} + {counter})")
            # Copies, since one state's update may be another's old value.
            for state in fold.carried:
                self.names[state] = self.declare(state.type, states[state.attr], wide)
            self.evaluate(fold.updates)
            for name, update in zip(states, fold.updates, strict=True):
                self.each(f"{name} = {self.names[update]};", wide)
