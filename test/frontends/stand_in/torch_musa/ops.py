"""Every eager op computes on the CPU, and queues its results on the current stream."""

import functools

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from torch_musa import _MUSAC, graphs

aten = torch.ops.aten
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_library = torch.library.Library("aten", "IMPL")
_fallback = torch.library.Library("_", "IMPL")


def _over(storage, like):
    """A tensor on the storage's device, laid out as `like` is."""
    if storage.device.type == "meta":
        layout = like.storage_offset(), like.shape, like.stride()
        return torch.empty(0, dtype=like.dtype, device="meta").set_(storage, *layout)
    if storage.device.type == "cpu":
        tensor = torch.empty(0, dtype=like.dtype, device="cpu")
    else:
        tensor = torch._C._acc.create_empty_tensor((0,), like.dtype)
    layout = like.storage_offset(), like.shape, like.stride()
    aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *layout)
    return tensor


def _allocate_like(like):
    return _over(_MUSAC.allocate(like.untyped_storage().nbytes()), like)


def _empty(op):
    def kernel(*args, **kwargs):
        return _allocate_like(op(*args, **kwargs | {"device": "meta", "pin_memory": None}))

    return kernel


def _in_place(tensor):
    """A maker of a CPU tensor over the same memory. Like a kernel, it holds only the address."""
    storage = tensor.untyped_storage()
    place = storage.data_ptr(), torch.device("cpu"), storage.nbytes()
    like = _over(torch.UntypedStorage(storage.nbytes(), device="meta"), tensor)
    return functools.partial(_at, place, like)


def _at(place, like):
    return _over(torch._C._construct_storage_from_data_pointer(*place), like)


def _captured(op, *args, **kwargs):
    def moved(values, move, device):
        values = tree_map_only(torch.device, lambda _: torch.device(device), values)
        return tree_map_only(torch.Tensor, move, values)

    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    needs_host = op is aten._local_scalar_dense.default or any(x.is_cpu for x in tensors)
    if needs_host:
        _MUSAC.synchronize(_MUSAC.current_stream)  # It fails, and spoils the capture.
    meta_args, meta_kwargs = moved((args, kwargs), lambda x: _in_place(x).args[1], "meta")
    like = op(*meta_args, **meta_kwargs)
    if op._schema.is_mutable:
        written = [kwargs[each.name] for each in op._schema.arguments if each.is_out] or args[:1]
        results, fresh = tuple(written) if written[1:] else written[0], []
        results = None if like is None else results
    else:
        results = tree_map_only(torch.Tensor, _allocate_like, like)
        fresh = tree_leaves(results)
    operands, destinations = moved(((args, kwargs), fresh), _in_place, "cpu")

    def kernel():
        host_args, host_kwargs = tree_map_only(functools.partial, lambda make: make(), operands)
        computed = tree_leaves(op(*host_args, **host_kwargs))
        for destination, value in zip(destinations, computed, strict=False):
            destination().copy_(value)

    graphs.launch(kernel)
    return results


def _on_the_cpu(op, *args, **kwargs):
    if _MUSAC.capture:
        return _captured(op, *args, **kwargs)
    copies = {}

    def lower(value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, torch.Tensor) or value.device.type == "cpu":
            return value
        storage = value.untyped_storage()
        if storage.data_ptr() not in copies:
            copies[storage.data_ptr()] = _MUSAC.download(storage)
        return _over(copies[storage.data_ptr()], value)

    host_args, host_kwargs = tree_map(lower, (args, kwargs))
    results = op(*host_args, **host_kwargs)
    names = [each.name for each in op._schema.arguments]
    given = dict(zip(names, args, strict=False)) | kwargs
    lowered = dict(zip(names, host_args, strict=False)) | host_kwargs
    written = {}
    for each in op._schema.arguments:
        if each.alias_info and each.alias_info.is_write:
            pairs = tree_leaves(lowered[each.name]), tree_leaves(given[each.name])
            for host, tensor in zip(*pairs, strict=True):
                written[id(host)] = tensor if host is tensor else _store(host, tensor)

    def lift(host):
        return written[id(host)] if id(host) in written else _store(host, _allocate_like(host))

    return tree_map_only(torch.Tensor, lift, results)


def _store(host, tensor):
    if host.shape != tensor.shape:
        tensor.set_(_allocate_like(host))
    _MUSAC.upload(tensor.untyped_storage(), host.untyped_storage())
    return tensor


def _resize(tensor, shape, memory_format=None):
    if tuple(shape) != tensor.shape:
        like = torch.empty(shape, dtype=tensor.dtype, device="meta", memory_format=memory_format)
        tensor.set_(_allocate_like(like))
    return tensor


def _register(op, kernel):
    _library.impl(op, kernel, "PrivateUse1")


for _op in (aten.empty.memory_format, aten.empty_strided.default):
    _register(_op, _empty(_op))
# These touch no data, so the CPU's kernels serve any device.
for _op in (
    *(aten.as_strided.default, aten.view.default, aten._reshape_alias.default, aten.unfold.default),
    *(aten.set_.source_Tensor, aten.set_.source_Storage_storage_offset),
):
    _register(_op, lambda *args, op=_op, **kwargs: op.redispatch(_CPU, *args, **kwargs))
_register(aten.resize_.default, _resize)
_register(aten.copy_.default, lambda *args: _on_the_cpu(aten.copy_.default, *args))
_fallback.fallback(_on_the_cpu, "PrivateUse1")
