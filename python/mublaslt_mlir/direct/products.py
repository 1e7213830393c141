"""`matmul` and `Matmul`."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
from typing import Any, NamedTuple

from mublaslt_dialect.attributes import Emulation, Epilogue
from mublaslt_dialect.errors import ArgumentError
from mublaslt_mlir.direct.destination import run_into
from mublaslt_mlir.direct.operands import (
    Operands,
    device_of,
    element_named,
    on_stream,
    read_operands,
    target_of,
)
from mublaslt_mlir.direct.specialization import Specialization, new_function, shared_function
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.execution.device_array import is_device
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe import device_profile
from mublaslt_mlir.value_types import ValueType

_OPERANDS = {"a", "b", "c", "bias", "alpha", "beta", "aux_in"} | {f"scale_{x}" for x in "abcd"}
_PREFERENCES = {
    "workspace_limit": (runtime.Option.WORKSPACE_LIMIT, range(2**63)),
    "algorithm_count": (runtime.Option.ALGORITHM_COUNT, range(1, 65)),
    "implementation_mask": (runtime.Option.IMPLEMENTATION_MASK, range(2**63)),
}
_BIAS_GRADS = {None: None, "d": "bias_grad", "a": "bias_grad_a", "b": "bias_grad_b"}


class Algorithm(NamedTuple):
    workspace_bytes: int
    time_us: float | None
    """None unless this process has timed it."""


class Matmul:
    """A product that is planned once, for the types and shapes of the operands given here:

        P = alpha * op(scale_a * a) @ op(scale_b * b)
        D = scale_d * epilogue(P + beta * scale_c * c + bias)

    As a context manager, it calls `release` at the end.

    Args:
        a, b, c: Arrays, which broadcast as in `numpy.matmul`.
        bias: One value per column.
        alpha, beta: A number, or an array with one value per column. By default 1.
        epilogue: "relu", "gelu_erf" or "gelu_tanh"; or their gradients "drelu", "dgelu_erf" and
            "dgelu_tanh", which take as `aux_in` what the forward product gave for `aux`.
        aux: Also return the pre-activation or, for ReLU, its bit mask.
        aux_dtype: The type of GELU's aux. By default D's, or bf16 if that is FP8.
        bias_grad: Also return the column sums of "d", or the sums over K of "a" or "b".
        amax: Also return the largest magnitude in D, before `scale_d`.
        scale_a, scale_b: A number or an f32 array: one value, one per row of a and column of b,
            or one per block if `scale_a_mode` or `scale_b_mode` says so.
        scale_c, scale_d: A number, or an f32 array of one value.
        conjugate_a, conjugate_b: Take the conjugate transpose.
        dtype: D's type. By default a's; bf16 for FP8, and i32 for i8.
        compute: The type that products are summed in, such as "f32_fast_tf32".
        target: By default, where the arrays are.
        workspace_limit: The most bytes of workspace that an algorithm may need.
        algorithm_count: How many algorithms to ask the library for, up to 64. By default 8.
        implementation_mask: The numerical implementations that the library may use, in its own
            flags. Only cuBLASLt has them; elsewhere, running with a mask other than 0 fails.
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        *,
        bias: Any = None,
        alpha: Any = None,
        beta: Any = None,
        transpose_a: bool = False,
        transpose_b: bool = False,
        conjugate_a: bool = False,
        conjugate_b: bool = False,
        epilogue: str | None = None,
        aux: bool = False,
        aux_in: Any = None,
        bias_grad: str | None = None,
        amax: bool = False,
        scale_a: Any = None,
        scale_b: Any = None,
        scale_d: Any = None,
        scale_a_mode: str | None = None,
        scale_b_mode: str | None = None,
        dtype: Any = None,
        compute: str | None = None,
        fast_accum: bool = False,
        emulation: Emulation | None = None,
        target: str | None = None,
        scale_c: Any = None,
        aux_dtype: Any = None,
        workspace_limit: int | None = None,
        algorithm_count: int | None = None,
        implementation_mask: int | None = None,
    ) -> None:
        for name, factor in (("beta", beta), ("scale_c", scale_c)):
            if factor is not None and c is None:
                raise ArgumentError(f"{name} scales c, but there is no c")
        if aux_dtype is not None and (not aux or epilogue == "relu"):
            raise ArgumentError("aux_dtype is the type of GELU's aux, but there is none")
        if bias_grad not in _BIAS_GRADS:
            raise ArgumentError(f"bias_grad is {bias_grad!r}, but must be 'd', 'a' or 'b'")
        if not isinstance(emulation, Emulation | None):
            raise ArgumentError(f"emulation is {emulation!r}, but must be an Emulation")
        optional = {"c": c, "bias": bias, "alpha": alpha, "beta": beta, "aux_in": aux_in}
        optional |= {"scale_a": scale_a, "scale_b": scale_b, "scale_c": scale_c, "scale_d": scale_d}
        self._given = {"a": a, "b": b} | {k: v for k, v in optional.items() if v is not None}
        self._transposes = bool(transpose_a or conjugate_a), bool(transpose_b or conjugate_b)
        self._dtype = dtype
        self._operands: Operands | None = read_operands(self._given, *self._transposes, dtype)
        operands = self._operands

        def is_vector(name: str) -> bool:
            return name in self._given and bool(operands.types[name].shape)

        settings = {
            "transpose_a": self._transposes[0],
            "transpose_b": self._transposes[1],
            "conjugate_a": conjugate_a,
            "conjugate_b": conjugate_b,
            "alpha_vector": is_vector("alpha"),
            "beta_vector": is_vector("beta"),
            "scale_a_mode": scale_a_mode or ("vector" if is_vector("scale_a") else "scalar"),
            "scale_b_mode": scale_b_mode or ("vector" if is_vector("scale_b") else "scalar"),
            "compute": compute,
            "fast_accum": fast_accum,
        }
        self._specialization = Specialization(
            target or target_of(operands.first),
            device_of(operands.first),
            tuple(operands.types.items()),
            operands.result,
            Epilogue(bias is not None, epilogue, aux, _BIAS_GRADS[bias_grad]),
            amax,
            emulation,
            tuple(settings.items()),
            None if aux_dtype is None else element_named(aux_dtype, "aux_dtype"),
            _preferences(workspace_limit, algorithm_count, implementation_mask),
        )
        self._function: Function | None = None

    def __enter__(self) -> Matmul:
        self._planned_operands()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Lets go of the operands, the compiled code and its memory. Any later use is an error."""
        self._given, self._operands, self._function = {}, None, None

    def _planned_operands(self) -> Operands:
        if self._operands is None:
            raise ArgumentError("the product has been released")
        return self._operands

    def plan(self) -> tuple[Algorithm, ...]:
        """The library's candidates for the operands last used, in its order of preference.

        Planning computes the product once, unless it has been computed already.
        """
        found = self._site()["algorithms"]
        return tuple(Algorithm(each["workspace_bytes"], each["time_us"]) for each in found)

    @property
    def selected(self) -> int | None:
        """The index of the algorithm in use. None if the library offered no choice."""
        index = self._site()["selected"]
        return index if index is not None and index >= 0 else None

    def select(self, index: int) -> None:
        """Uses another of the algorithms that `plan` lists."""
        count = len(self.plan())
        if not isinstance(index, int) or not 0 <= index < count:
            raise ArgumentError(f"there is no algorithm {index!r}; the plan lists {count}")
        self._instance().select_algorithm(self._site()["site"], index)

    def autotune(self) -> tuple[Algorithm, ...]:
        """Times the candidates, and selects and stores the fastest. A stored choice is reused."""
        self._planned_operands()
        self._function = new_function(self._specialization, tune=True)
        return self.plan()

    def execute(
        self, *, out: Any = None, stream: Any = None, blocking: bool = False, **operands: Any
    ) -> Any:
        """Returns D, or a tuple of D and those of aux, bias_grad and amax that were asked for.

        Args:
            out: An array of D's type and shape, which is written and returned as D.
            stream: A stream of the arrays' framework, or its handle. By default the current one.
            blocking: Wait until the device has finished.
            operands: Replacements of equal type and shape, such as `a=x`, for this call only.
        """
        is_plain = self._planned_operands().are_as_given and out is None and stream is None
        if self._function is None:
            self._function = new_function(self._specialization)
        if is_plain and not blocking and self._are_like_the_planned(operands):
            return self._function(*(self._given | operands).values())
        with on_stream(stream, self._given | operands):
            return _run(self._function, self._replace(operands), out, blocking)

    def _are_like_the_planned(self, replacements: dict[str, Any]) -> bool:
        return all(
            name in self._given and _kind(name, value) == _kind(name, self._given[name])
            for name, value in replacements.items()
        )

    def _replace(self, replacements: dict[str, Any]) -> Operands:
        if unknown := [name for name in replacements if name not in self._given]:
            known = ", ".join(self._given)
            raise ArgumentError(f"the product has no operand {unknown[0]}, only: {known}")
        operands = read_operands(self._given | replacements, *self._transposes, self._dtype)
        for name, planned in self._specialization.operands:
            if (found := operands.types[name]) != planned:
                raise ArgumentError(f"{name} is {found}, but was planned as {planned}")
        target, first = self._specialization.target, self._specialization.device
        device = device_of(operands.first)
        if device != first and device_profile(target, device) != device_profile(target, first):
            raise ArgumentError(
                f"the operands are on device {device}, which is of another kind than device "
                f"{first}, for which the product was planned"
            )
        return operands

    def _instance(self) -> runtime.Instance:
        if self._function is None or not self._function._instances:
            self.execute()
        assert self._function
        return next(reversed(self._function._instances.values()))

    def _site(self) -> dict[str, Any]:
        sites = self._instance().matmuls()
        return sites[0] if sites else {"site": 0, "selected": None, "algorithms": []}


_OPTIONS = frozenset(inspect.signature(Matmul).parameters)
_MOST_SHORTCUTS = 1024
_shortcuts: dict[object, tuple[Function, tuple[str, ...]]] = {}


def matmul(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    out: Any = None,
    stream: Any = None,
    blocking: bool = False,
    **options: Any,
) -> Any:
    """`Matmul(a, b, c, **options).execute(...)`, with compiled code shared between calls."""
    given = {"a": a, "b": b, "c": c, **options}
    key = tuple((name, _kind(name, value)) for name, value in given.items())
    try:
        known = _shortcuts.get(key)
    except TypeError:  # Something in it cannot be hashed.
        known, key = None, ()
    if known and out is None and stream is None and not blocking:
        function, names = known
        return function(*map(given.get, names))

    if unknown := sorted(options.keys() - _OPTIONS):
        raise ArgumentError(f"matmul has no option {unknown[0]}")
    with on_stream(stream, {name: value for name, value in given.items() if name in _OPERANDS}):
        product = Matmul(**given)
        function = shared_function(_for_any_size(product._specialization))
        operands = product._planned_operands()
        results = _run(function, operands, out, blocking)
    if key and operands.are_as_given:
        if len(_shortcuts) >= _MOST_SHORTCUTS:
            _shortcuts.clear()
        _shortcuts[key] = function, tuple(product._given)
    return results


def _preferences(*given: Any) -> tuple[tuple[runtime.Option, int], ...]:
    found = []
    for (name, (option, allowed)), value in zip(_PREFERENCES.items(), given, strict=True):
        if value is None:
            continue
        if not isinstance(value, numbers.Integral) or int(value) not in allowed:
            limits = f"from {allowed[0]} to {allowed[-1]}"
            raise ArgumentError(f"{name} is {value!r}, but must be an integer {limits}")
        found.append((option, int(value)))
    return tuple(found)


def _run(function: Function, operands: Operands, out: Any, blocking: bool) -> Any:
    if out is None:
        results = function(*operands.values.values())
        d, *others = results if isinstance(results, tuple) else (results,)
        d = operands.drop_added_axes(d)
    else:
        d, others = out, list(run_into(out, function, operands))
    framework, device = operands.first.framework, operands.first.device
    if blocking and framework and not operands.first.on_host:
        handle = framework.stream(device) if framework.stream else None
        runtime.run("synchronize", function.target.encode(), device, handle)
    return (d, *others) if others else d


def _kind(name: str, value: Any) -> object:
    """All that decides how an argument of `matmul` is treated."""
    if name not in _OPERANDS:
        return type(value), value
    try:
        return type(value), value.shape, value.dtype, getattr(value, "device", None)
    except AttributeError:
        # An array that says nothing of itself is like no other.
        return type(value) if value is None or isinstance(value, numbers.Number) else object()


def _for_any_size(exact: Specialization) -> Specialization:
    """Makes sizes dynamic, so that a new one needs no compile. A size of 1 may broadcast."""
    settings = dict(exact.settings)
    has_blocks = "block" in settings["scale_a_mode"] + settings["scale_b_mode"]
    if has_blocks or exact.epilogue.aux or "aux_in" in dict(exact.operands):
        return exact

    def relax(name: str, of_type: ValueType) -> ValueType:
        shape = [size if size == 1 else None for size in of_type.shape]
        if is_device(exact.target):
            # A device's features depend on N and K, so only A's rows and batch are left open.
            depth = -2 if settings["transpose_a"] else -1
            if name != "a":
                return of_type
            shape[depth] = of_type.shape[depth]
        return dataclasses.replace(of_type, shape=tuple(shape))

    operands = tuple((name, relax(name, of_type)) for name, of_type in exact.operands)
    return dataclasses.replace(exact, operands=operands)
