"""On a device, products of one operand share a call, and frozen weights are prepared once."""

import numpy as np
import pytest

import mublaslt_mlir as ml


def tensor(*shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def integers(shape, seed):
    """Small ones, so that every order of summation gives the same result."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


class Projections:
    """Linear layers on one input, in linalg. It returns their negated results, last first."""

    def __init__(self, rows, k, widths, biased, transposed, constant=False):
        self.k, self.transposed = k, transposed
        self.weights = [
            integers((n, k) if transposed else (k, n), seed) for seed, n in enumerate(widths)
        ]
        self.biases = [
            integers(n, 9 + n) if has else None for n, has in zip(widths, biased, strict=True)
        ]
        self.constant, self.rows, self.widths = constant, rows, widths

    @property
    def arguments(self):
        given = [each for pair in zip(self.weights, self.biases, strict=True) for each in pair]
        return [] if self.constant else [each for each in given if each is not None]

    def expected(self, x):
        products = [
            x @ (w.T if self.transposed else w) + (0 if bias is None else bias)
            for w, bias in zip(self.weights, self.biases, strict=True)
        ]
        return -np.concatenate(products[::-1], axis=1)

    def source(self):
        x, result = tensor(self.rows, self.k), tensor(self.rows, sum(self.widths))
        parameters, lines = [f"%x: {x}"], []

        def define(name, array):
            if self.constant:
                lines.append(
                    f"{name} = arith.constant dense<{array.tolist()}> : {tensor(*array.shape)}"
                )
            else:
                parameters.append(f"{name}: {tensor(*array.shape)}")

        for i, n in enumerate(self.widths):
            d, w, name = tensor(self.rows, n), tensor(self.k, n), f"%w{i}"
            define(name, self.weights[i])
            if self.transposed:
                name = f"%t{i}"
                lines.append(f"""%u{i} = tensor.empty() : {w}
                    {name} = linalg.transpose ins(%w{i} : {tensor(n, self.k)}) outs(%u{i} : {w})
                        permutation = [1, 0]""")
            lines.append(f"%e{i} = tensor.empty({'%m' * (self.rows == '?')}) : {d}")
            if self.biases[i] is None:
                lines.append(f"%s{i} = linalg.fill ins(%zero : f32) outs(%e{i} : {d}) -> {d}")
            else:
                define(f"%b{i}", self.biases[i])
                lines.append(f"""%s{i} = linalg.broadcast ins(%b{i} : {tensor(n)})
                    outs(%e{i} : {d}) dimensions = [0]""")
            lines.append(
                f"%d{i} = linalg.matmul ins(%x, {name} : {x}, {w}) outs(%s{i} : {d}) -> {d}"
            )
        order = range(len(self.widths))[::-1]
        names = ", ".join(f"%d{i}" for i in order)
        types = ", ".join(tensor(self.rows, self.widths[i]) for i in order)
        return f"""func.func @main({", ".join(parameters)}) -> {result} {{
          %zero = arith.constant 0.0 : f32
          %c0 = arith.constant 0 : index
          %m = tensor.dim %x, %c0 : {x}
          {" ".join(lines)}
          %all = tensor.concat dim(1) {names} : ({types}) -> {result}
          %r = arith.negf %all : {result}
          return %r : {result}
        }}"""

    def check(self, function, rows, seed=0):
        x = integers((rows, self.k), seed)
        np.testing.assert_array_equal(function(x, *self.arguments), self.expected(x))


CASES = {
    "q, k and v": ((5, 7, (12, 4, 4), (1, 1, 1), True), 1),
    "all sizes equal": ((8, 8, (8, 8, 8), (1, 1, 1), False), 1),
    "k has no bias": ((5, 7, (8, 4, 12), (1, 0, 1), False), 1),
    "gate and up": ((5, 7, (12, 12), (0, 0), True), 1),
    "dynamic rows": (("?", 7, (8, 4, 12), (1, 1, 1), True), 1),
    "six": ((5, 7, (4,) * 6, (1,) * 6, True), 2),
    "one is misaligned": ((5, 7, (8, 3, 4), (0, 0, 0), False), 2),
}


@pytest.mark.parametrize("name", CASES)
def test_siblings_share_a_call_on_a_device(name, target):
    settings, calls = CASES[name]
    program = Projections(*settings)
    function = ml.compile(program.source(), target)
    program.check(function, 3 if program.rows == "?" else program.rows)
    assert function.counters()["gemm_calls"] == (len(program.widths) if target == "host" else calls)
    assert [(record.lowered, "bias" in record.absorbed) for record in function.report] == [
        (True, bias is not None) for bias in program.biases
    ]


def test_weights_that_are_not_frozen_may_change(target):
    program = Projections(5, 7, (12, 4, 4), (1, 1, 1), True)
    function = ml.compile(program.source(), target, frozen=[1, 2, 4, 5, 6])
    for seed in range(4):
        program.weights[1][...] = integers(program.weights[1].shape, 20 + seed)
        program.check(function, 5)


def kernels_of_a_later_call(function, call):
    call(0)
    before = function.counters()["kernel_launches"]
    for seed in range(1, 4):
        call(seed)
    return (function.counters()["kernel_launches"] - before) / 3


@pytest.mark.parametrize("weights", ["constant", "frozen", "ordinary"])
def test_only_weights_that_never_change_are_joined_once(weights, target):
    program = Projections(5, 7, (12, 4, 4), (1, 0, 1), True, constant=weights == "constant")
    frozen = range(1, 6) if weights == "frozen" else ()
    function = ml.compile(program.source(), target, frozen=frozen)
    kernels = kernels_of_a_later_call(function, lambda seed: program.check(function, 5, seed))
    assert kernels == (2 if weights == "ordinary" and target != "host" else 1)


@pytest.mark.gpu
def test_frozen_weights_with_other_strides_are_packed_once():
    torch = pytest.importorskip("torch")
    program = Projections(5, 7, (12, 4, 4), (0, 0, 0), False)
    function = ml.compile(program.source(), "cuda", frozen=[1, 2, 3])
    x = integers((5, 7), 0)
    weights = [torch.from_numpy(each.T.copy()).cuda().T for each in program.weights]
    copies = []
    for _ in range(3):
        np.testing.assert_array_equal(function(x, *weights).cpu(), program.expected(x))
        copies.append(function.counters()["copies"])
    assert copies == [3, 3, 3]


def test_another_array_may_replace_a_frozen_one(target):
    program = Projections(5, 7, (12, 4, 4), (1, 1, 1), False)
    function = ml.compile(program.source(), target, frozen=range(1, 7))
    for seed in range(3):
        program.weights[2] = integers(program.weights[2].shape, 20 + seed)
        program.check(function, 5)
        program.check(function, 5)


@pytest.mark.parametrize(
    ("element", "step", "frozen", "is_kept"),
    [
        ("f32", "math.absf %w : !w", [1], True),
        ("f32", "math.absf %w : !w", [0], False),
        ("i8", "arith.uitofp %w : !w to !b", [1], False),
    ],
    ids=["frozen", "not frozen", "it would be four times the size"],
)
def test_a_kernel_on_frozen_weights_runs_once(element, step, frozen, is_kept, target):
    function = ml.compile(
        f"""!w = {tensor(7, 4, element=element)}
        !b = {tensor(7, 4)}
        !d = {tensor(5, 4)}
        func.func @main(%x: {tensor(5, 7)}, %w: !w) -> !d {{
          %b = {step}
          %e = tensor.empty() : !d
          %d = mublaslt.matmul ins(%x, %b : {tensor(5, 7)}, !b) outs(%e : !d) -> !d
          return %d : !d
        }}""",
        target,
        frozen=frozen,
    )
    x, w = integers((5, 7), 0), integers((7, 4), 1)
    given = w if element == "f32" else np.abs(w).astype(np.int8)

    def call(_):
        np.testing.assert_array_equal(function(x, given), x @ np.abs(w))

    assert kernels_of_a_later_call(function, call) == (0 if is_kept and target != "host" else 1)


@pytest.mark.gpu
@pytest.mark.parametrize("frozen", [(), range(1, 7)])
def test_replayed_and_captured_calls(frozen):
    torch = pytest.importorskip("torch")
    program = Projections(5, 8, (12, 4, 4), (1, 1, 1), True)
    function = ml.compile(program.source(), "cuda", frozen=frozen)
    x, *weights = (torch.from_numpy(a).cuda() for a in (integers((5, 8), 0), *program.arguments))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = function(x, *weights)
    for _ in range(8):
        x += 1
        if not frozen:
            weights[2] += 1
            program.weights[1] += 1
        expected = program.expected(x.cpu().numpy())
        np.testing.assert_array_equal(function(x, *weights).cpu(), expected)
        graph.replay()
        np.testing.assert_array_equal(captured.cpu(), expected)
    assert function.counters()["graph_replays"] > 0
