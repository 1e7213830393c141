"""On a device, a large product with odd rows is padded in the program if that saves a copy."""

import dataclasses
import re

import ml_dtypes
import numpy as np
import pytest
from mlir import ir

import mublaslt_dialect
import mublaslt_mlir as ml
from mublaslt_passes.target import profiles
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import TARGETS
from mublaslt_passes.transforms.legalize import Legalize


def tensor(*shape):
    return f"tensor<{'x'.join(map(str, shape))}xbf16>"


def integers(*shape):
    """So few are not zero that bf16 holds every sum."""
    values = np.random.default_rng(shape).choice([-1, 0, 1], shape, p=[0.1, 0.8, 0.1])
    return values.astype(ml_dtypes.bfloat16)


def negated(name, source, of_type):
    return f"""{name}_ = tensor.empty() : {of_type}
      {name} = linalg.negf ins({source} : {of_type}) outs({name}_ : {of_type}) -> {of_type}"""


def head(m, n, k, returned="%y", attributes=""):
    """A linear layer, whose result a kernel reads."""
    x, w, bias, d = tensor(m, k), tensor(n, k), tensor(n), tensor(m, n)
    return f"""func.func @main(%x: {x}, %w: {w}, %bias: {bias}) -> {d} {{
      %e = tensor.empty() : {d}
      %d = mublaslt.matmul ins(%x, %w : {x}, {w}) bias(%bias : {bias}) outs(%e : {d})
          {{transpose_b, epilogue = #mublaslt.epilogue<bias>{attributes}}} -> {d}
      {negated("%y", "%d", d)}
      return {returned} : {d}
    }}"""


def gradients(m, n, k, computed):
    """Those of its input, and of its weights with an earlier one added."""
    x, w, d, g = tensor(m, k), tensor(n, k), tensor(m, n), "%h" if computed else "%g"
    return f"""func.func @main(%g: {d}, %x: {x}, %w: {w}) -> ({x}, {w}) {{
      {negated("%h", "%g", d) if computed else ""}
      {negated("%earlier", "%w", w)}
      %e = tensor.empty() : {x}
      %dx = mublaslt.matmul ins({g}, %w : {d}, {w}) outs(%e : {x}) -> {x}
      %f = tensor.empty() : {w}
      %dw = mublaslt.matmul ins({g}, %x : {d}, {x}) c(%earlier : {w}) outs(%f : {w})
          {{transpose_a}} -> {w}
      return %dx, %dw : {x}, {w}
    }}"""


def of_computed_rows(also_returned):
    h, w, d = tensor(1280, 601), tensor(601, 512), tensor(1280, 512)
    return f"""func.func @main(%y: {h}, %w: {w}) -> ({d}, {h}) {{
      {negated("%h", "%y", h)}
      %e = tensor.empty() : {d}
      %d = mublaslt.matmul ins(%h, %w : {h}, {w}) outs(%e : {d}) -> {d}
      return %d, {also_returned} : {d}, {h}
    }}"""


def padded_shapes(source, target="cuda", profile=""):
    module = ir.Module.parse(source, mublaslt_dialect.new_context())
    with module.context, module.operation.location:
        Legalize(target, profile).run(module.operation)
    assert module.operation.verify()
    return re.findall(r"} : \S+ to tensor<(.*)xbf16>", str(module))


@pytest.fixture
def device(target):
    if not TARGETS[target].device_memory:
        pytest.skip("only a device pads")
    return target


def profile_of(target, folder, padded_size):
    """It has bf16 products with every epilogue, whatever the built-in entry says."""
    limits, path = Limits(padded_size=padded_size), folder / "profile.json"
    changed = dataclasses.replace(TARGETS["cuda"], target=target, limits=limits)
    path.write_text(profiles.to_json(changed))
    return str(path)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (head(1024, 601, 512), ["608x512", "608"]),
        (head(1024, 601, 511), []),
        (head(1024, 511, 512), []),
        (head(1024, 600, 512), []),
        (head(1024, 601, 512, returned="%d"), []),
        (head(1024, 601, 512, attributes=", frozen_b"), []),
        (head("?", 601, 512).replace("empty()", "empty(%m)").replace("%x:", "%m: index, %x:"), []),
        (head(520, 601, 640), []),
        (gradients(1280, 601, 512, computed=False), ["1280x608", "608x512", "608x512"]),
        (gradients(512, 601, 640, computed=False), ["512x608", "608x640"]),
        (of_computed_rows("%y"), ["1280x608", "608x512"]),
        (of_computed_rows("%h"), []),
    ],
)
def test_what_is_padded(source, expected):
    assert padded_shapes(source) == expected
    assert padded_shapes(source, "host") == []


@pytest.mark.parametrize(("padded_size", "is_padded"), [(512, True), (513, False)])
def test_the_profile_says_from_what_size_padding_pays(padded_size, is_padded, tmp_path):
    profile = profile_of("cuda", tmp_path, padded_size)
    assert bool(padded_shapes(head(1024, 601, 512), profile=profile)) == is_padded


def test_a_kernel_reads_the_padded_result(device, tmp_path):
    x, w, bias = integers(1024, 512), integers(601, 512), integers(601)
    x[3, 5], w[600, 7] = np.inf, np.nan
    function = ml.compile(
        head(1024, 601, 512), target=device, profile=profile_of(device, tmp_path, 1)
    )
    with np.errstate(invalid="ignore"):
        expected = -(np.float32(x) @ np.float32(w).T + bias)
    np.testing.assert_array_equal(np.float32(function(x, w, bias)), expected)
    assert function.counters()["copies"] == 0


@pytest.mark.parametrize("computed", [False, True])
def test_both_gradients_read_one_padded_operand(device, computed, tmp_path):
    g, x, w = integers(1280, 601), integers(1280, 512), integers(601, 512)
    source = gradients(1280, 601, 512, computed)
    function = ml.compile(source, target=device, profile=profile_of(device, tmp_path, 1))
    wide = np.float32(-g if computed else g)
    expected = wide @ np.float32(w), wide.T @ np.float32(x) - w
    for found, wanted in zip(function(g, x, w), expected, strict=True):
        np.testing.assert_array_equal(np.float32(found), wanted)
    assert function.counters()["copies"] == 0


def test_frozen_weights_are_padded_once_whatever_their_strides(device, tmp_path):
    x, w, bias = integers(1024, 512), integers(512, 601).T, integers(601)
    profile = profile_of(device, tmp_path, 1)
    function = ml.compile(head(1024, 601, 512), target=device, profile=profile, frozen=[1])
    launches = []
    for _ in range(2):
        found = np.float32(function(x, w, bias))
        np.testing.assert_array_equal(found, -(np.float32(x) @ np.float32(w).T + bias))
        launches.append(function.counters()["kernel_launches"] - sum(launches))
    assert launches == [3, 2]


def test_products_on_each_side_of_a_write_share_no_copy(device, tmp_path):
    t, m = tensor(515, 515), "memref<515x515xbf16>"
    source = f"""func.func @main(%m: {m}, %v: {t}, %w: {t}) -> {t} {{
      %view = bufferization.to_tensor %m restrict : {m} to {t}
      %e = tensor.empty() : {t}
      %first = mublaslt.matmul ins(%view, %v : {t}, {t}) outs(%e : {t}) -> {t}
      {negated("%new", "%first", t)}
      bufferization.materialize_in_destination %new in writable %m : ({t}, {m}) -> ()
      %second = mublaslt.matmul ins(%view, %w : {t}, {t}) outs(%e : {t}) -> {t}
      {negated("%y", "%second", t)}
      return %y : {t}
    }}"""
    x, reversal = integers(515, 515), np.eye(515, dtype=ml_dtypes.bfloat16)[::-1].copy()
    profile = profile_of(device, tmp_path, 1)
    function = ml.compile(source, target=device, profile=profile, in_place=[0])
    np.testing.assert_array_equal(np.float32(function(x.copy(), reversal, reversal)), np.float32(x))
