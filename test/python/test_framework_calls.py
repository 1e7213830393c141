"""Calls with the arrays of PyTorch, JAX and other DLPack producers, on the CPU."""

import ctypes
import dataclasses
import pickle
import weakref

import numpy as np
import pytest
from small_programs import copy_of, linear, linear_inputs

import mublaslt_mlir as ml
from mublaslt_mlir.execution import frameworks


@pytest.fixture(params=["exchange", "capsules"])
def torch(request, monkeypatch):
    """PyTorch with DLPack's table of C functions, and without it, as version 2.9 is."""
    torch = pytest.importorskip("torch")
    if request.param == "capsules":
        older = dataclasses.replace(frameworks.framework_of(torch.Tensor, "host"), exchange=None)
        monkeypatch.setattr(frameworks, "_LIBRARIES", [("torch", "Tensor", lambda _: older)])
    return torch


@pytest.mark.parametrize("rows", [5, "?"])
def test_results_are_ordinary_tensors(torch, rows):
    x, w, b = map(torch.from_numpy, linear_inputs())
    result = ml.compile(linear(rows))(x, torch.nn.Parameter(w.T.contiguous().T), b.numpy())
    assert type(result) is torch.Tensor
    assert torch.equal(result, x @ w + b)
    assert result.is_contiguous()
    assert result.untyped_storage().resizable()


def test_result_sizes_follow_the_arguments(torch):
    function = ml.compile(linear("?"))
    for rows in (3, 0, 4, 4, 3):
        x, w, b = map(torch.from_numpy, linear_inputs(rows))
        assert torch.equal(function(x, w, b), x @ w + b)


@pytest.mark.parametrize(
    ("element", "name"),
    [("i1", "bool"), ("bf16", "bfloat16"), ("f8E4M3FN", "float8_e4m3fn"), ("ui8", "uint8")],
)
def test_torch_types(torch, element, name):
    tensor = torch.tensor([9, 0, 9, 2, 9, 3]).to(getattr(torch, name))[1::2]
    result = ml.compile(copy_of(f"tensor<3x{element}>"))(tensor)
    assert result.dtype == tensor.dtype
    assert torch.equal(result.float(), tensor.float())


def test_lazy_conjugates_negations_and_zeros_are_resolved(torch):
    numbers = torch.tensor([1 + 2j, 3 - 4j])
    copy_complex = ml.compile(copy_of("tensor<2xcomplex<f32>>"))
    assert copy_complex(numbers.conj()).tolist() == [1 - 2j, 3 + 4j]
    copy = ml.compile(copy_of("tensor<2xf32>"))
    assert copy(numbers.conj().imag).tolist() == [-2, 4]
    assert copy(torch._efficientzerotensor(2)).tolist() == [0, 0]


def test_a_tensor_of_no_axes_is_a_number(torch):
    assert ml.compile(copy_of("f32"))(torch.tensor(2.5)).item() == 2.5
    result = ml.compile(copy_of("tensor<f32>"))(torch.tensor(2.5))
    assert torch.equal(result, torch.tensor(2.5))


def test_tensors_without_plain_data_are_refused(torch):
    copy = ml.compile(copy_of("tensor<2xf32>"))
    for tensor in (torch.ones(2, device="meta"), torch.ones(2).to_sparse()):
        with pytest.raises(ml.ArgumentError, match="argument 0"):
            copy(tensor)
    assert copy(torch.ones(2)).tolist() == [1, 1]


def test_a_cpu_tensor_is_refused_by_a_device_target(torch, target):
    if target == "host":
        pytest.skip("the host reads the CPU's memory")
    with pytest.raises(ml.ArgumentError, match=f"argument 0 .* on the CPU.*'{target}'"):
        ml.compile(linear(), target)(*map(torch.from_numpy, linear_inputs()))


@pytest.mark.parametrize(("element", "dtype"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_jax_arrays(element, dtype):
    jax = pytest.importorskip("jax")
    x, w, b = linear_inputs()
    arrays = [jax.device_put(each.astype(dtype), jax.devices("cpu")[0]) for each in (x, w, b)]
    result = ml.compile(linear(element=element))(*arrays)
    assert isinstance(result, jax.Array)
    assert result.dtype == dtype
    np.testing.assert_array_equal(np.asarray(result, np.float32), x @ w + b)


def test_jax_never_narrows_a_result():
    jax = pytest.importorskip("jax")
    source = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf64> {
      %y = arith.constant dense<0.1> : tensor<2xf64>
      return %y : tensor<2xf64>
    }"""
    with pytest.raises(ml.ArgumentError, match="jax_enable_x64"):
        ml.compile(source)(jax.device_put(np.float32([1, 2]), jax.devices("cpu")[0]))


class Producer:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


def test_any_dlpack_producer():
    x, w, b = linear_inputs()
    result = ml.compile(linear())(Producer(x), Producer(np.asfortranarray(w)), Producer(b))
    np.testing.assert_array_equal(result, x @ w + b)


class UnsignedStrides(Producer):
    """Divides its strides by the element's size as unsigned numbers, as CuPy does."""

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        strides = ctypes.POINTER(ctypes.c_uint64).from_address(tensor + 32)
        for axis, stride in enumerate(self.array.strides):
            strides[axis] = stride % 2**64 // self.array.itemsize
        return capsule


@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
def test_negative_strides_that_were_divided_as_unsigned(dtype):
    x, w, _ = (array.astype(dtype) for array in linear_inputs())
    flipped = x[::-1, ::-1]
    np.testing.assert_array_equal(ml.matmul(UnsignedStrides(flipped), w), flipped @ w)


class CopyingProducer(Producer):
    """Exports a copy, in memory that it uses again as soon as that export is released."""

    def __init__(self, array, pool):
        super().__init__(array)
        self.pool = pool

    def __dlpack__(self, **keywords):
        memory = self.pool.pop() if self.pool else np.empty_like(self.array)
        copy = memory[...]
        copy[...] = self.array
        weakref.finalize(copy, self.pool.append, memory)
        return copy.__dlpack__(**keywords)


def test_the_copy_that_a_producer_exports_is_not_taken_for_an_earlier_one():
    function, pool = ml.compile(linear(256, 64, 64), frozen=[1]), []
    for seed in range(4):
        x, w, b = linear_inputs(256, 64, 64, seed)
        np.testing.assert_array_equal(function(x, CopyingProducer(w, pool), b), x @ w + b)


def test_a_frozen_tensor_whose_storage_is_resized_has_given_its_memory_up(torch):
    w = torch.ones(64, 64)
    is_gone = frameworks.framework_of(torch.Tensor, "host").watch_memory(w)
    assert not is_gone()
    w.untyped_storage().resize_(0)  # Another tensor may get its address.
    assert is_gone()


def test_the_copy_of_a_frozen_tensor_follows_its_storage(torch):
    function, w = ml.compile(linear(256, 64, 64), frozen=[1]), torch.empty(0)
    memory = bytearray(1 + 4 * 64 * 64)
    for seed in range(3):
        x, values, b = map(torch.from_numpy, linear_inputs(256, 64, 64, seed))
        w.data = torch.frombuffer(memory, dtype=torch.float32, offset=1).view(64, 64).copy_(values)
        for _ in range(2):
            assert torch.equal(function(x, w, b), x @ w + b)
        assert function.counters()["calls"] == 2
    w.data = w.T
    assert torch.equal(function(x, w, b), x @ w + b)


def test_a_tensor_in_a_frozen_ones_old_memory_is_not_taken_for_it(torch):
    function, memory = ml.compile(linear(256, 64, 64), frozen=[1]), bytearray(4 * 64 * 64)
    for seed in range(3):
        x, values, b = map(torch.from_numpy, linear_inputs(256, 64, 64, seed))
        w = torch.frombuffer(memory, dtype=torch.float32).view(64, 64).copy_(values).data
        for _ in range(2):
            assert torch.equal(function(x, w, b), x @ w + b)
        assert function.counters()["calls"] == 2
        w.data = w.double()  # As `Module.to` does, which frees the memory.


def test_a_jax_array_in_a_donated_ones_memory_is_not_taken_for_it():
    jax = pytest.importorskip("jax")
    function = ml.compile(linear(256, 64, 64), frozen=[1])
    update = jax.jit(lambda w: w + 1, donate_argnums=0)
    with jax.default_device(jax.devices("cpu")[0]):
        x, w, b = map(jax.numpy.array, linear_inputs(256, 64, 64))
        for _ in range(4):
            w = update(w)
            for _ in range(2):
                np.testing.assert_array_equal(function(x, w, b), x @ w + b)
            assert function.counters()["calls"] == 2


def test_running_out_of_memory_is_the_error_of_pytorch_too(torch):
    function = ml.compile(copy_of("tensor<?x?xf32>"))
    with pytest.raises(torch.OutOfMemoryError, match="cannot allocate") as raised:
        function(torch.ones(()).expand(2**25, 2**25))
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), ml.ExecutionError)
