"""`out`, the planning preferences, `scale_c`, the aux type, release and the plan cache's switch."""

import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.execution import runtime


def integers(*shapes):
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    "shapes", [[(5, 7), (7, 11)], [(3, 5, 7), (7,)], [(7,), (7,)], [(0, 7), (7, 11)]], ids=str
)
def test_out_is_written_and_returned(target, shapes):
    a, b = integers(*shapes)
    out = np.full((a @ b).shape, np.nan, np.float32)
    assert ml.matmul(a, b, out=out, target=target) is out
    np.testing.assert_array_equal(out, a @ b)


def test_a_packed_out_needs_no_other_memory():
    a, b = integers((1024, 8), (8, 1024))
    product, out = ml.Matmul(a, b, amax=True), np.empty((1024, 1024), np.float32)
    product.plan()
    tracemalloc.start()
    d, amax = product.execute(a=-a, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert d is out and peak < out.nbytes / 8
    np.testing.assert_array_equal(out, -a @ b)
    assert amax == abs(out).max()


def test_out_may_have_any_layout():
    a, b = integers((5, 7), (7, 11))
    for view in (
        lambda x: x[:55].reshape(11, 5).T,
        lambda x: x[1:56].reshape(5, 11),
        lambda x: x[:110].reshape(5, 22)[::-1, ::2],
    ):
        memory, expected = np.zeros((2, 120), np.float32)
        view(expected)[...] = a @ b
        ml.matmul(a, b, out=view(memory))
        np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("shared", range(3))
def test_out_may_be_an_operand(shared):
    a, b, c = operands = integers(*[(200, 200)] * 3)
    expected = a @ b + c
    np.testing.assert_array_equal(ml.matmul(a, b, c, out=operands[shared]), expected)


def test_out_of_pytorchs():
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(x).bfloat16() for x in integers((5, 7), (7, 11)))
    for out in (a.new_empty(5, 11), a.new_empty(11, 5).T):
        version = out._version
        assert ml.matmul(a, b, out=out).equal(a @ b) and out._version > version
    with pytest.raises(ml.ArgumentError, match="requires grad"):
        ml.matmul(a, b, out=out.requires_grad_())
    with pytest.raises(ml.ArgumentError, match="overlap one another"):
        ml.matmul(a, b, out=a.new_empty(11).expand(5, 11))
    with pytest.raises(ml.ArgumentError, match="the operands are PyTorch's"):
        ml.matmul(a, b, out=np.empty((5, 11), ml_dtypes.bfloat16))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": np.empty((11, 5), np.float32)}, "out is tensor<11x5xf32>, but the result is"),
        ({"out": np.empty((5, 11))}, "out is tensor<5x11xf64>"),
        ({"out": np.broadcast_to(np.float32(0), (5, 11))}, "read-only"),
        ({"out": [0]}, "out has type list"),
        ({"scale_c": 2}, "there is no c"),
        ({"aux_dtype": "float16"}, "there is none"),
        ({"epilogue": "gelu_erf", "aux": True, "aux_dtype": "half a float"}, "aux_dtype is"),
        ({"workspace_limit": -1}, "workspace_limit is -1"),
        ({"algorithm_count": 0}, "from 1 to 64"),
        ({"implementation_mask": 1.5}, "must be an integer"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ml.ArgumentError, match=message):
        ml.matmul(*integers((5, 7), (7, 11)), **options)


def test_scale_c(target):
    a, b, c = integers((5, 7), (7, 11), (5, 11))
    found = ml.matmul(a, b, c, beta=3, scale_c=0.5, target=target)
    np.testing.assert_array_equal(found, a @ b + 1.5 * c)


def test_the_aux_type(target):
    a, b = integers((5, 7), (7, 11))
    d, aux = ml.matmul(a, b, epilogue="gelu_erf", aux=True, aux_dtype=np.float16, target=target)
    assert d.dtype == np.float32
    np.testing.assert_array_equal(aux, (a @ b).astype(np.float16), strict=True)


def test_the_preferences_shape_the_plan():
    a, b = integers((96, 64), (64, 80))

    def workspaces(**preferences):
        product = ml.Matmul(a, b, **preferences)
        np.testing.assert_array_equal(product.execute(), a @ b)
        return [algorithm.workspace_bytes for algorithm in product.plan()]

    every = workspaces()
    assert len(every) > 2 and max(every) > 0
    assert workspaces(workspace_limit=max(every), implementation_mask=0) == every
    assert workspaces(workspace_limit=max(every) - 1) == [x for x in every if x < max(every)]
    assert workspaces(algorithm_count=2) == every[:2]


@pytest.mark.parametrize("name", ["host", "musa"])
def test_a_mask_is_not_ignored_by_a_library_without_one(name, request):
    target = request.getfixturevalue(name) if name == "musa" else name
    with pytest.raises(ml.ExecutionError, match="has no implementation mask"):
        ml.matmul(*integers((5, 7), (7, 11)), implementation_mask=1, target=target)


def test_a_preference_cannot_follow_a_call():
    instance = ml.Matmul(*integers((5, 7), (7, 11)))._instance()
    with pytest.raises(ml.ArgumentError, match="before the instance's first call"):
        instance.set_option(runtime.Option.ALGORITHM_COUNT, 2)


def test_release_lets_go_of_everything():
    a, b = integers((5, 7), (7, 11))
    with ml.Matmul(a, b) as product:
        np.testing.assert_array_equal(product.execute(), a @ b)
        held = weakref.ref(a), weakref.ref(product._instance())
        del a
    assert [each() for each in held] == [None, None]
    product.release()
    for use in (product.execute, product.plan, product.autotune, product.__enter__):
        with pytest.raises(ml.ArgumentError, match="released"):
            use()


def test_the_plan_cache_can_be_turned_off():
    def plans_and_hits():
        for rows in (5, 6, 5):
            a, b = integers((rows, 7), (7, 11))
            np.testing.assert_array_equal(ml.matmul(a, b), a @ b)
        return ml.plan_cache_info().plans, ml.plan_cache_info().hits

    ml.enable_plan_cache(False)
    try:
        assert plans_and_hits() == (0, 0)
    finally:
        ml.enable_plan_cache()
    plans, hits = plans_and_hits()
    assert plans == 2 and hits > 0
