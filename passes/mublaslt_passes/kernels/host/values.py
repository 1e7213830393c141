"""Writes single values as MLIR. Those that depend on the lane are vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from mublaslt_passes.kernels.algebra import functions, narrow_floats
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    LANE,
    TRUE,
    ZERO,
    Node,
    const,
    float_bits,
    is_float,
)
from mublaslt_passes.kernels.host.accumulation import Accumulation
from mublaslt_passes.kernels.writer import Fold, Writer

PTR = "!llvm.ptr"
# The vectors are wide already, so unrolling would only cost compile time.
_ROLLED = "{loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}"
_CASTS = frozenset(("extf", "truncf", "sitofp", "uitofp", "extsi", "extui", "trunci", "bitcast"))
_VECTOR_KINDS = {
    "addf": "add", "addi": "add", "mulf": "mul", "muli": "mul",
    "andi": "and", "ori": "or", "xori": "xor",
}  # fmt: skip


class ValueWriter(Writer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.slots: dict[Node, str] = {}  # Where each `saved` value's row is.

    def expand(self, value: Node) -> Node:
        if value.op in ("encode", "decode") and value.attr != "f16":
            return narrow_floats.expand(value)
        return functions.expand(value) if value.op == "call" else value

    def emit(self, text: str) -> str:
        name = self.fresh("%v")
        self.line(f"{name} = {text}")
        return name

    def typed(self, type: str, wide: bool) -> str:
        return f"vector<{self.width}x{type}>" if wide else type

    @contextmanager
    def lanes(self, width: int) -> Iterator[None]:
        """Within this, vectors have another width. They take no masks, and at most 64 bytes."""
        usual, self.width = self.width, width
        yield
        self.width = usual

    def operand(self, value: Node, wide: bool) -> str:
        """The name of a written value, broadcast if need be."""
        if not wide or value.depends & LANE:
            return self.names[value]
        key = value, LANE, self.width
        if key not in self.names:
            types = f"{value.type} to {self.typed(value.type, True)}"
            self.names[key] = self.emit(f"vector.broadcast {self.names[value]} : {types}")
        return self.names[key]

    def constant(self, type: str, number: float, wide: bool = False) -> str:
        return self.operand(self.ready(const(type, number)), wide)

    def mask(self, guard: Node) -> str:
        """Hides the lanes' values: LLVM 22 on x86 drops a mask that it finds partly constant."""
        name = self.operand(guard, True)
        if guard is TRUE:
            return name
        return self.emit(f"arith.xori {name}, %hidden_false : {self.typed('i1', True)}")

    def begin(self) -> None:
        self.line(f"%status = {self.alloca(1, 'i32')}")
        self.line(f"llvm.store {self.constant('i32', 0)}, %status : i32, {PTR}")
        # Any vector may be read from here, in place of memory that a guard rules out.
        self.line(f"%nothing = {self.alloca(self.width, 'i64')}")
        self.store("%nothing", self.ready(ZERO), True)
        zero = self.emit(f"llvm.load volatile %nothing : {PTR} -> i8")
        false = self.emit(f"arith.trunci {zero} : i8 to i1")
        self.line(f"%hidden_false = vector.broadcast {false} : i1 to {self.typed('i1', True)}")

    def alloca(self, count: int, type: str) -> str:
        size = self.constant("i64", count)
        return f"llvm.alloca {size} x {type} {{alignment = 64}} : (i64) -> {PTR}"

    def write(self, value: Node) -> str:
        op, wide = value.op, bool(value.depends & LANE)
        match op:
            case "const":
                return self.emit(f"arith.constant {_literal(value)}")
            case "word":
                return self._word(value)
            case "variable":
                lanes = list(range(self.width))
                return self.emit(f"arith.constant dense<{lanes}> : {self.typed('i64', True)}")
            case "load" | "packed":
                return self._load(value)
            case "saved":
                return self._saved(value)
            case "check":
                return self._check(value)
            case "fold":
                return self._fold(value)
            case "result":
                return self.names[value.args[0]].split()[int(value.attr)]
            case "after" | "masked":
                return self.operand(value.args[-1], wide)
            case "rarely":
                return self._rarely(value)
        return self._arithmetic(value, [self.operand(arg, wide) for arg in value.args], wide)

    def _arithmetic(self, value: Node, names: Sequence[str], wide: bool) -> str:
        op, args = value.op, ", ".join(names)
        type, source = self.typed(value.type, wide), self.typed(value.args[0].type, wide)
        half = self.typed("f16", wide)
        if op in _CASTS:
            return self.emit(f"arith.{op} {args} : {source} to {type}")
        match op:
            case "fptosi" | "fptoui":
                # Out of range the result is arbitrary, but must be one value.
                converted = self.emit(f"arith.{op} {args} : {source} to {type}")
                return self.emit(f"llvm.freeze {converted} : {type}")
            case "cmpf" | "cmpi":
                return self.emit(f"arith.{op} {value.attr}, {args} : {source}")
            case "select":
                return self.emit(f"arith.select {args} : {source}, {type}")
            case "call":
                return self.emit(f"math.{value.attr} {args} : {type}")
            case "ratio":
                return self.emit(f"arith.divf {args} : {type}")
            case "muladd":
                return self.emit(f"llvm.intr.fmuladd({args}) : ({type}, {type}, {type}) -> {type}")
            case "encode":
                narrow = self.emit(f"arith.truncf {args} : {source} to {half}")
                return self.emit(f"arith.bitcast {narrow} : {half} to {type}")
            case "decode":
                narrow = self.emit(f"arith.bitcast {args} : {source} to {half}")
                return self.emit(f"arith.extf {narrow} : {half} to {type}")
        return self.emit(f"arith.{op} {args} : {type}")

    def combine(self, op: str, first: str, second: str, type: str, wide: bool) -> str:
        operands, result = f"{first}, {second}", self.typed(type, wide)
        if op != "larger":
            return self.emit(f"arith.{op} {operands} : {result}")
        stays = self.emit(f"arith.cmpf uge, {operands} : {result}")
        return self.emit(f"arith.select {stays}, {operands} : {self.typed('i1', wide)}, {result}")

    def across_lanes(self, op: str, vector: str, type: str) -> str:
        wide = self.typed(type, True)
        if op not in ("maximumf", "minimumf", "larger"):
            flags = " fastmath<reassoc>" if is_float(type) else ""
            kind = _VECTOR_KINDS.get(op, op)
            if op == "addf":  # It would start from 0.0, and lose the sign of a sum of -0.0.
                vector += f", {self.constant(type, -0.0)}"
            return self.emit(f"vector.reduction <{kind}>, {vector}{flags} : {wide} into {type}")
        # LLVM's own reduction of these branches on signs.
        for bit in reversed(range(self.width.bit_length() - 1)):
            order = [lane ^ 1 << bit for lane in range(self.width)]
            other = self.emit(f"vector.shuffle {vector}, {vector} {order} : {wide}, {wide}")
            vector = self.combine(op, vector, other, type, True)
        return self.emit(f"vector.extract {vector}[0] : {type} from {wide}")

    def _word(self, value: Node) -> str:
        slot = self.emit(f"llvm.getelementptr %words[{value.attr[0]}] : ({PTR}) -> {PTR}, i64")
        if value.type == "ptr":
            return self.emit(f"llvm.load {slot} : {PTR} -> {PTR}")
        word, bits = self.emit(f"llvm.load {slot} : {PTR} -> i64"), f"i{BITS[value.type]}"
        if bits != "i64":
            word = self.emit(f"arith.trunci {word} : i64 to {bits}")
        if is_float(value.type):
            word = self.emit(f"arith.bitcast {word} : {bits} to {value.type}")
        return word

    def address(self, base: str, offset: str, type: str, wide: bool = False) -> str:
        types = f"({PTR}, {self.typed('i64', wide)}) -> {self.typed(PTR, wide)}"
        return self.emit(f"llvm.getelementptr {base}[{offset}] : {types}, {type}")

    def load(self, address: str, type: str, wide: bool, mask: str | None = None) -> str:
        result, alignment = self.typed(type, wide), BITS[type] // 8
        if mask is None:
            return self.emit(f"llvm.load {address} {{alignment = {alignment}}} : {PTR} -> {result}")
        args = f"{address}, {mask}, {self.constant(type, 0, True)}"
        types = f"({PTR}, {self.typed('i1', True)}, {result}) -> {result}"
        return self.emit(
            f"llvm.intr.masked.load {args} {{alignment = {alignment} : i32}} : {types}"
        )

    def prefetch(self, address: str) -> None:
        """Any address will do, since it is only a hint."""
        data_to_read = "cache = 1 : i32, hint = 3 : i32, rw = 0 : i32"
        self.line(f'"llvm.intr.prefetch"({address}) <{{{data_to_read}}}> : ({PTR}) -> ()')

    def _load(self, value: Node) -> str:
        buffer, offset, guard = value.args[:3]
        type, wide = value.type, bool(value.depends & LANE)
        if wide and value.op == "load":
            addresses = self.address(self.names[buffer], self.operand(offset, True), type, True)
            args = f"{addresses}, {self.mask(guard)}, {self.constant(type, 0, True)}"
            types = ", ".join(self.typed(t, True) for t in (PTR, "i1", type))
            return self.emit(
                f"llvm.intr.masked.gather {args} {{alignment = {BITS[type] // 8} : i32}}"
                f" : ({types}) -> {self.typed(type, True)}"
            )
        address = self.address(self.names[buffer], self.names[offset], type)
        if guard.depends & LANE:
            return self.load(address, type, True, self.mask(guard))
        if guard is not TRUE:
            address = self.emit(f"llvm.select {self.names[guard]}, {address}, %nothing : i1, {PTR}")
        return self.load(address, type, wide)

    def _saved(self, value: Node) -> str:
        address = self.address(self.slots[value.attr], self.names["first column"], value.type)
        return self.load(address, value.type, bool(value.depends & LANE), self.names.get("mask"))

    def store(self, address: str, value: Node, wide: bool, mask: str | None = None) -> None:
        self.store_named(address, self.operand(value, wide), value.type, wide, mask)

    def store_named(
        self, address: str, name: str, element: str, wide: bool, mask: str | None = None
    ) -> None:
        type, alignment = self.typed(element, wide), BITS[element] // 8
        if mask is None:
            self.line(f"llvm.store {name}, {address} {{alignment = {alignment}}} : {type}, {PTR}")
            return
        self.line(
            f"llvm.intr.masked.store {name}, {address}, {mask} {{alignment = {alignment} : i32}}"
            f" : {type}, {self.typed('i1', True)} into {PTR}"
        )

    def scatter(self, buffer: Node, offset: Node, value: Node, mask: str | None) -> None:
        addresses = self.address(self.names[buffer], self.operand(offset, True), value.type, True)
        args = f"{self.operand(value, True)}, {addresses}, {mask or self.constant('i1', 1, True)}"
        self.line(
            f"llvm.intr.masked.scatter {args} {{alignment = {BITS[value.type] // 8} : i32}} : "
            f"{self.typed(value.type, True)}, {self.typed('i1', True)} into {self.typed(PTR, True)}"
        )

    def _any(self, condition: Node) -> str:
        if not condition.depends & LANE:
            return self.names[condition]
        types = f"{self.typed('i1', True)} into i1"
        return self.emit(f"vector.reduction <or>, {self.names[condition]} : {types}")

    def _check(self, value: Node) -> str:
        with self.scope(f"scf.if {self._any(value.args[0])}"):
            old = self.load("%status", "i32", False)
            is_first = self.emit(f"arith.cmpi eq, {old}, {self.constant('i32', 0)} : i32")
            code = self.constant("i32", self.check_code(value.attr))
            new = self.emit(f"arith.select {is_first}, {code}, {old} : i32")
            self.line(f"llvm.store {new}, %status : i32, {PTR}")
        return self.names[value.args[0]]

    def _rarely(self, value: Node) -> str:
        """`rarely(condition, usual, *arguments)` calls the C library only if a lane needs it."""
        wide = bool(value.depends & LANE)
        condition, usual, *arguments = (self.operand(arg, wide) for arg in value.args)
        name, type = self.fresh("%v"), self.typed(value.type, wide)
        with self.scope(f"{name} = scf.if {self._any(value.args[0])} -> {type}"):
            exact = self.emit(f"math.{value.attr} {', '.join(arguments)} : {type}")
            types = f"{self.typed('i1', wide)}, {type}"
            chosen = self.emit(f"arith.select {condition}, {exact}, {usual} : {types}")
            self.line(f"scf.yield {chosen} : {type}")
        with self.scope("else"):
            self.line(f"scf.yield {usual} : {type}")
        return name

    def loop_header(
        self, counter: str, bounds: tuple[str, str], inits: Sequence[str], types: Sequence[str]
    ) -> tuple[str, str, list[str]]:
        """The opening of an `scf.for`, the name of its results, and those of its carried values."""
        name, carried = self.fresh("%v"), [self.fresh("%c") for _ in inits]
        header = f"scf.for {counter} = {bounds[0]} to {bounds[1]} step {self.constant('i64', 1)}"
        if inits:
            pairs = ", ".join(f"{c} = {init}" for c, init in zip(carried, inits, strict=True))
            header = f"{name}:{len(inits)} = {header} iter_args({pairs}) -> ({', '.join(types)})"
        return f"{header} : i64", name, carried

    def loop(self, header: str) -> AbstractContextManager[None]:
        return self.scope(header, f"}} {_ROLLED}")

    def end_loop(self, names: Sequence[str], types: Sequence[str]) -> None:
        if names:
            self.line(f"scf.yield {', '.join(names)} : {', '.join(types)}")

    def _fold(self, value: Node) -> str:
        fold, wide = Fold.of(value), bool(value.depends & LANE)

        def step(counter: str, carried: Sequence[str]) -> list[str]:
            self.bind(fold.step, counter)
            self.names.update({state: carried[state.attr] for state in fold.carried})
            self.evaluate(fold.updates)
            return [self.operand(update, wide) for update in fold.updates]

        bounds = self.constant("i64", 0), self.names[fold.extent]
        long_sums = range(len(fold.inits) if fold.in_blocks else 0)
        return " ".join(Accumulation(self, fold.inits, wide, step).run(bounds, long_sums))


def _literal(constant: Node) -> str:
    if constant.type == "i1":
        return "true" if constant.attr else "false"
    number = hex(float_bits(constant)) if is_float(constant.type) else constant.attr
    return f"{number} : {constant.type}"
