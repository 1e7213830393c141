"""`in_place`: what is updated, what that costs, and what is refused."""

import ctypes
import functools
import os
import warnings

import numpy as np
import pytest
from mlir import ir
from update_programs import ROW_UPDATES, ROWS, UPDATES, WIDTH, C, R, inputs, put, source

import mublaslt_mlir as ml
from mublaslt_dialect import new_context
from mublaslt_mlir.execution.device_array import DeviceArray
from mublaslt_mlir.tools import compile as compile_tool
from mublaslt_mlir.tools import run as run_tool
from mublaslt_mlir.value_types import ELEMENTS
from mublaslt_passes.target import abi
from mublaslt_passes.transforms.guards.scatters import GuardScatters

V = "tensor<4xf32>"


@functools.cache
def compiled(name, target="host"):
    return ml.compile(source(UPDATES[name]), target, in_place=[0])


def on_memrefs(layout="", result=False):
    cache = f"memref<{ROWS}x{WIDTH}xf32{layout}>"
    row, part = (f"memref<{WIDTH}xf32{x}>" for x in ("", ", strided<[1], offset: ?>"))
    return f"""func.func @main(%cache: {cache}, %row: {row}, %at: index) {"-> index" * result} {{
      %part = memref.subview %cache[%at, 0] [1, {WIDTH}] [1, 1] : {cache} to {part}
      linalg.copy ins(%row : {row}) outs(%part : {part})
      return {"%at : index" * result}
    }}"""


def two_vectors(body, results, types=f"{V}, {V}", mark=""):
    return f"""func.func @main(%a: {V} {mark}, %b: {V}) -> ({types}) {{
      {body}
      return {results} : {types}
    }}"""


@pytest.mark.parametrize("name", UPDATES)
def test_the_argument_is_updated_and_is_the_result(name, target):
    update, given, expected = UPDATES[name], inputs(), inputs()
    also = update.apply(*expected)
    function = compiled(name, target)
    result = function(*given)
    for found, wanted in zip(given, expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert (result[0] if update.also else result) is given[0]
    if update.also:
        np.testing.assert_array_equal(result[1], also)
    counters = function.counters()
    if name in ROW_UPDATES or update.launches:
        assert counters["scratch_bytes"] < given[0].nbytes / 10
    if update.launches:
        assert counters["copies"] == 0
        assert counters["kernel_launches"] <= update.launches * counters["calls"]


@pytest.mark.parametrize("name", ["insert_slice", "select_in_outs", "scatter", "loop"])
def test_without_it_no_argument_is_written(name):
    given, expected = inputs(), inputs()
    UPDATES[name].apply(*expected)
    np.testing.assert_array_equal(ml.compile(source(UPDATES[name]))(*given), expected[0])
    np.testing.assert_array_equal(given[0], inputs()[0])


@pytest.mark.parametrize("outside", [-1, ROWS, 2**31 - 1])
@pytest.mark.parametrize("name", ["insert_slice", "scatter", "loop", "select_in_ins"])
def test_an_index_out_of_range_writes_nothing_outside(name, outside, target):
    cache, *others = inputs(outside, (outside, outside))
    surrounded = np.zeros((3, ROWS, WIDTH), np.float32)
    surrounded[1] = cache
    if name == "select_in_ins":  # It selects no row, which is no error.
        compiled(name, target)(surrounded[1], *others)
    else:
        with pytest.raises(ml.ExecutionError, match="out of range"):
            compiled(name, target)(surrounded[1], *others)
    np.testing.assert_array_equal(surrounded, [0 * cache, cache, 0 * cache])


@pytest.mark.parametrize(("width", "launches"), [(65536, 1), (65537, 2)])
def test_small_updates_share_a_launch(width, launches):
    cache, row = f"tensor<3x{width}xf32>", f"tensor<{width}xf32>"
    where = f"[1, 0] [1, {width}] [1, 1] : {row} into {cache}"
    text = f"""func.func @f(%k: {cache}, %v: {cache}, %a: {row}, %b: {row}) -> ({cache}, {cache}) {{
      %x = tensor.insert_slice %a into %k{where}
      %y = tensor.insert_slice %b into %v{where}
      return %x, %y : {cache}, {cache}
    }}"""
    function, caches = ml.compile(text, in_place=[0, 1]), np.zeros((2, 3, width), np.float32)
    rows = np.arange(2 * width, dtype=np.float32).reshape(2, width)
    function(*caches, *rows)
    np.testing.assert_array_equal(caches, np.stack([0 * rows, rows, 0 * rows], 1))
    assert function.counters()["kernel_launches"] == launches


@pytest.mark.parametrize(("ops", "is_first"), [(60, True), (70, False)])
def test_a_check_moves_to_the_start_unless_its_indices_take_much_work(ops, is_first):
    table = "tensor<4x1xi64>"
    steps = "".join(f"%t{n + 1} = arith.muli %t{n}, %t0 : {table}\n" for n in range(ops))
    text = f"""func.func @f(%a: {V}, %t0: {table}) -> {V} {{
      %x = math.exp %a : {V}
      {steps}
      %y = tensor.scatter %x into %a[%t{ops}] scatter_dims([0]) unique : ({V}, {V}, {table}) -> {V}
      return %y : {V}
    }}"""
    with new_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        GuardScatters().run(module.operation)
        assert (str(module).index("cf.assert") < str(module).index("math.exp")) == is_first


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


LAYOUTS = {
    "columns_first": np.asfortranarray,
    "with_gaps": lambda array: np.repeat(array, 2, axis=0)[::2],
    "backwards": lambda array: array[::-1].copy()[::-1],
    "swapped_bytes": lambda array: array.astype(">f4"),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_argument_that_had_to_be_copied_is_written_back(layout, target):
    (cache, *others), expected = inputs(), inputs()
    UPDATES["scatter"].apply(*expected)
    cache = LAYOUTS[layout](cache)
    assert compiled("scatter", target)(cache, *others) is cache
    np.testing.assert_array_equal(cache, expected[0])


@pytest.mark.parametrize("layout", ["", ", strided<[?, 1], offset: ?>"])
def test_a_memref_is_updated_at_the_cost_of_its_row(layout, target):
    function = ml.compile(on_memrefs(layout), target, in_place=[0])
    cache, row, at, _ = inputs()
    expected = cache.copy()
    expected[at] = row
    assert function(cache, row, at) is cache
    np.testing.assert_array_equal(cache, expected)
    assert function.counters()["scratch_bytes"] == 0
    cache = np.asfortranarray(inputs()[0])
    np.testing.assert_array_equal(function(cache, row, at), expected)


def test_a_write_that_would_be_lost_warns_also_from_the_cache():
    cache, row, at, _ = inputs()
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=r"argument 0.*lost.*in_place=\[0\]"):
            function = ml.compile(on_memrefs(result=True))
    assert function(cache, row, at) == at
    np.testing.assert_array_equal(cache, inputs()[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ml.compile(on_memrefs())
        assert ml.compile(on_memrefs(result=True), in_place=[0])(cache, row, at) == at
    np.testing.assert_array_equal(cache[at], row)


_DOUBLED = f"%x = arith.addf %a, %a : {V}\n%y = arith.addf %b, %b : {V}"
_MIXED = f"%x = arith.addf %a, %b : {V}\n%y = arith.subf %a, %b : {V}"


@pytest.mark.parametrize(
    ("text", "in_place", "states", "results"),
    [
        (two_vectors(_DOUBLED, "%y, %x"), [0, 1], (2, 20), (20, 2)),
        (two_vectors(_DOUBLED, "%y, %x"), [0], (2, 10), (20, 2)),
        (two_vectors(_MIXED, "%x, %y"), [0, 1], (11, -9), (11, -9)),
        (two_vectors(_MIXED, "%x, %y", mark="{mublaslt.in_place = 1}"), [], (-9, 10), (11, -9)),
        (two_vectors("", "%b, %a", mark="{mublaslt.in_place = 0}"), [0, 1], (10, 1), (10, 1)),
        (two_vectors(_DOUBLED, "%x, %a"), [0], (2, 10), (2, 1)),
        (two_vectors(_MIXED, "%a, %x"), [0, 1], (1, 11), (1, 11)),
    ],
    ids=["by_data", "one_of_two", "by_order", "by_attribute", "swap", "old_returned", "unchanged"],
)
def test_each_argument_is_tied_to_its_result(text, in_place, states, results):
    given = np.full(4, 1, np.float32), np.full(4, 10, np.float32)
    found = ml.compile(text, in_place=in_place)(*given)
    assert [list(each) for each in (*given, *found)] == [[x] * 4 for x in (*states, *results)]


def test_a_new_value_of_another_size_is_an_error():
    dynamic = "tensor<?xf32>"
    function = ml.compile(two_vectors(_DOUBLED, "%y", V).replace(V, dynamic), in_place=[0])
    state = np.zeros(8, np.float32)
    with pytest.raises(ml.Error, match="cannot copy 5xf32 to 4xf32"):
        function(state[:4], np.ones(5, np.float32))
    assert not state.any()
    assert list(function(state[:5], np.ones(5, np.float32))) == [2] * 5


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (on_memrefs(), {"in_place": [0], "frozen": [0]}, "both frozen and in_place"),
        (on_memrefs(), {"in_place": [3]}, "names argument 3, but @main has 3"),
        (on_memrefs(), {"in_place": [-1]}, "names argument -1"),
        (on_memrefs(), {"in_place": [2]}, "only a tensor or a memref"),
        (on_memrefs(), {"in_place": 0}, "must list argument indices"),
        (source(UPDATES["insert"]), {"in_place": [1]}, "must return what it updates"),
        (two_vectors(_MIXED, "%x, %y"), {"in_place": [0]}, r"any of the results \[0, 1\]"),
        (two_vectors("", "%a", V, "{mublaslt.in_place = 1}"), {}, "the number of a result"),
    ],
)
def test_what_cannot_be_updated_is_refused_when_compiling(text, options, message):
    with pytest.raises(ml.CompileError, match=message):
        ml.compile(text, **options)


class Exported:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack__ = None


def test_read_only_and_overlapping_arguments_are_refused(target):
    function = compiled("insert_slice", target)
    cache, row, *rest = inputs()
    with pytest.raises(ml.ArgumentError, match=r"argument 0 .*in_place, but overlaps argument 1"):
        function(cache, cache[-1], *rest)
    repeating = np.lib.stride_tricks.as_strided(cache, strides=(40, 4))
    with pytest.raises(ml.ArgumentError, match="elements overlap one another"):
        function(repeating, row, *rest)
    cache.flags.writeable = False
    with pytest.raises(ml.ArgumentError, match="in_place, but is read-only"):
        function(cache, row, *rest)
    if np.__version__ >= "2.1":
        with pytest.raises(ml.ArgumentError, match="in_place, but is read-only"):
            function(Exported(cache), row, *rest)
    np.testing.assert_array_equal(cache, inputs()[0])


class OnDevice:
    """An array of a library that we do not know."""

    def __init__(self, array, target):
        self.memory = DeviceArray(target, array.shape, ELEMENTS["f32"], 0).upload(array)

    def __dlpack__(self, **_):
        return self.memory.export()

    def __dlpack_device__(self):
        return 12, 0


@pytest.mark.skipif("MUBLASLT_BACKEND_DIR" not in os.environ, reason="it needs the test SDK")
def test_a_call_that_only_updates_a_foreign_array_waits(musa):
    text = two_vectors(f"%sum = arith.addf %a, %b : {V}", "%sum", V)
    a, b = (OnDevice(np.full(4, x, np.float32), musa) for x in (1, 2))
    assert ml.compile(text, musa, in_place=[0])(a, b) is a
    # The test SDK's memory is the host's, so this reads it without a wait.
    assert list((ctypes.c_float * 4).from_address(a.memory._address)) == [3] * 4


def test_the_runtime_refuses_exactly_the_views_that_share_memory():
    matrix = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    function = ml.compile(f"func.func @f(%a: {matrix}, %b: {matrix}) {{ return }}", in_place=[1])
    random, whole, verdicts = np.random.default_rng(0), np.zeros((9, 10), np.float32), set()

    def view():
        steps = random.choice([-3, -2, -1, 1, 2, 3], 2)
        part = whole[tuple(slice(*random.integers(0, 10, 2), step) for step in steps)]
        return part.T if random.integers(2) else part

    for a, b in ((view(), view()) for _ in range(3000)):
        try:
            is_refused = function(a, b) is not None
        except ml.ArgumentError:
            is_refused = True
        assert is_refused == np.shares_memory(a, b)
        verdicts.add((is_refused, np.may_share_memory(a, b)))
    assert len(verdicts) == 3


def test_pytorch_learns_of_the_write():
    torch = pytest.importorskip("torch")
    cache, row, at, places = (torch.tensor(each) for each in inputs())
    function = compiled("insert_slice")
    assert function(cache, row, at, places) is cache
    assert cache._version == 1 and torch.equal(cache[at], row)
    negated = torch._neg_view(cache)
    function(negated, row, 0, places)
    assert cache._version == 2 and torch.equal(cache[0], -row)
    with pytest.raises(ml.ArgumentError, match="requires grad"):
        function(cache.requires_grad_(), row, at, places)


def test_a_replayed_graph_updates_each_cache_itself(target):
    if target == "host":
        pytest.skip("only a device replays")
    steps = [put(f"%s{n + 1}", "%row", f"%s{n}", n) for n in range(12)]
    text = f"func.func @main(%s0: {C}, %row: {R}) -> {C} {{ {''.join(steps)} return %s12 : {C} }}"
    function = ml.compile(text, target, in_place=[0])
    assert ctypes.c_int32.from_address(function._module + 4).value == abi.MODULE_REPLAYABLE
    cache, row, *_ = inputs()
    caches = [DeviceArray(target, cache.shape, ELEMENTS["f32"], 0).upload(cache) for _ in range(9)]
    on_device = DeviceArray(target, row.shape, ELEMENTS["f32"], 0)
    for step, each in enumerate([*caches, *caches[:1] * 4]):
        function(each, on_device.upload(row + step))
        cache[:12] = row + step
        np.testing.assert_array_equal(each.download(), cache)
    assert function.counters()["graph_replays"]


def test_the_tools_take_it(tmp_path):
    path, given = tmp_path / "step.mlir", inputs()
    path.write_text(source(UPDATES["new_row_read_later"]))
    np.savez(tmp_path / "in.npz", **{f"arg{n}": each for n, each in enumerate(given)})
    files = ["--inputs", str(tmp_path / "in.npz"), "--output", str(tmp_path / "out.npz")]
    assert run_tool.main([str(path), "--in-place", "0", *files]) == 0
    also = UPDATES["new_row_read_later"].apply(*given)
    with np.load(tmp_path / "out.npz") as stored:
        for name, expected in {"arg0": given[0], "out0": given[0], "out1": also}.items():
            np.testing.assert_array_equal(stored[name], expected)
    assert compile_tool.main([str(path), "--in-place", "0", "-o", str(tmp_path / "step.o")]) == 0
    header = (tmp_path / "step.h").read_text()
    assert f"argument 0: {C}, in place" in header and f"result 0: {R}" in header
    assert "STEP_RESULT_COUNT 1" in header
