"""Where arguments, intermediates and results live."""

import resource

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mublaslt_mlir as ml
from corpus_cases import CASES
from mublaslt_passes.transforms.memory.plan.offsets import assign_offsets

rng = np.random.default_rng(0)


def random(*shape):
    return rng.standard_normal(shape).astype(np.float32)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9)), max_size=20))
def test_buffers_that_live_together_never_overlap(lengths_and_sizes):
    spans = [(i, i + length, size) for i, (length, size) in enumerate(lengths_and_sizes)]
    offsets = assign_offsets(spans)
    for now in range(len(spans)):
        cells = [
            cell
            for (first, last, size), offset in zip(spans, offsets, strict=True)
            if first <= now <= last
            for cell in range(offset, offset + size)
        ]
        assert len(cells) == len(set(cells))


def test_a_chain_needs_only_two_buffers():
    assert assign_offsets([(step, step + 1, 8) for step in range(6)]) == [0, 8, 0, 8, 0, 8]


def test_results_are_separate_from_arguments_and_from_each_other(target):
    compiled = ml.compile(
        """
        !t = tensor<4xf32>
        func.func @main(%x: !t) -> (!t, !t, !t, tensor<2xf32>, !t) {
          %y = arith.negf %x : !t
          %part = tensor.extract_slice %y[1] [2] [2] : !t to tensor<2xf32>
          %fixed = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : !t
          return %x, %y, %y, %part, %fixed : !t, !t, !t, tensor<2xf32>, !t
        }""",
        target=target,
    )
    x = random(4)
    for _ in range(2):
        results = compiled(x)
        for result, expected in zip(results, (x, -x, -x, -x[1::2], [1, 2, 3, 4]), strict=True):
            np.testing.assert_array_equal(result, expected)
            result[...] = np.nan
    assert np.isfinite(x).all()


def test_a_tensor_argument_is_not_written_even_as_a_destination(target):
    compiled = ml.compile(
        """
        func.func @main(%x: tensor<4xf32>, %v: f32) -> tensor<4xf32> {
          %i = arith.constant 2 : index
          %r = tensor.insert %v into %x[%i] : tensor<4xf32>
          return %r : tensor<4xf32>
        }""",
        target=target,
    )
    x = np.zeros(4, np.float32)
    np.testing.assert_array_equal(compiled(x, 5.0), [0, 0, 5, 0])
    assert not x.any()


@pytest.mark.parametrize(
    "layout",
    ["", ", strided<[?, ?], offset: ?>", ", strided<[16, 2], offset: 3>", ", strided<[1, ?]>"],
)
def test_a_written_memref_comes_back_as_the_result(layout, target):
    a_type, c_type = f"memref<3x5xf32{layout}>", f"memref<3x4xf32{layout}>"
    compiled = ml.compile(
        f"""
        func.func @main(%a: {a_type}, %b: memref<5x4xf32>, %c: {c_type}) {{
          linalg.matmul ins(%a, %b : {a_type}, memref<5x4xf32>) outs(%c : {c_type})
          return
        }}""",
        target=target,
    )
    a, b, c = random(3, 5), random(5, 4), random(3, 4)
    before = c.copy()
    np.testing.assert_allclose(compiled(a, b, c), a @ b + c, atol=1e-5)
    np.testing.assert_array_equal(c, before)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: np.asfortranarray(x),
        lambda x: np.concatenate([x, x], axis=-1)[..., : x.shape[-1]],
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: np.flip(np.flip(x).copy()),
    ],
    ids=["column-major", "padded", "every-other", "reversed"],
)
@pytest.mark.parametrize("name", ["linear_3d_gelu", "linear_dynamic_batch_gelu", "linear_silu"])
def test_arguments_may_have_any_strides(name, view):
    case = CASES[name]
    case.check(ml.compile(case.path)(*map(view, case.arguments())))


def test_booleans_can_be_read_and_written_one_at_a_time(target):
    compiled = ml.compile(
        """
        func.func @main(%x: tensor<3xi1>, %i: index, %v: i1) -> (tensor<3xi1>, i1) {
          %old = tensor.extract %x[%i] : tensor<3xi1>
          %r = tensor.insert %v into %x[%i] : tensor<3xi1>
          return %r, %old : tensor<3xi1>, i1
        }""",
        target=target,
    )
    changed, old = compiled(np.array([True, True, False]), 1, False)
    assert changed.tolist() == [True, False, False]
    assert old


RECURRENCE = """
    !t = tensor<?x?xf32>
    func.func @main(%x: !t, %w: !t, %steps: index) -> !t {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %r = scf.for %i = %zero to %steps step %one iter_args(%h = %x) -> !t {
        %d = linalg.matmul ins(%h, %w : !t, !t) outs(%x : !t) -> !t
        %next = math.tanh %d : !t
        scf.yield %next : !t
      }
      return %r : !t
    }"""


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_a_loop_hands_on_its_tensors(steps, target):
    x, w = random(3, 4), random(4, 4) / 4
    expected = x
    for _ in range(steps):
        expected = np.tanh(expected @ w + x)
    np.testing.assert_allclose(
        ml.compile(RECURRENCE, target=target)(x, w, steps), expected, atol=1e-5
    )


def test_a_long_loop_reuses_its_memory():
    compiled, x, w = ml.compile(RECURRENCE), random(32768, 2), random(2, 2)
    compiled(x, w, 2)
    with open("/proc/self/statm") as status:
        before = int(status.read().split()[1])
    compiled(x, w, 1000)  # 250 MiB if no buffer were reused.
    with open("/proc/self/statm") as status:
        grown = (int(status.read().split()[1]) - before) * resource.getpagesize()
    assert grown < 32 << 20


def test_a_size_of_zero_may_be_joined_with_a_dynamic_one():
    compiled = ml.compile("""
        func.func @main(%x: tensor<?x0x?xf32>) -> tensor<?x?xf32> {
          %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x0x?xf32> into tensor<?x?xf32>
          return %r : tensor<?x?xf32>
        }""")
    assert compiled(random(3, 0, 5)).shape == (3, 0)
