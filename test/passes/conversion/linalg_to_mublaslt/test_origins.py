"""The pipeline reports each contraction of the source once."""

import numpy as np

import mublaslt_mlir as ml

T = "tensor<?x?xf32>"
PRODUCT = f"linalg.matmul ins(%a, %a : {T}, {T}) outs(%a : {T}) -> {T} loc(unknown)"
HELPER = f"func.func @helper(%a: {T}) -> {T} {{\n%r = {PRODUCT}\nreturn %r : {T}\n}}"
X = np.random.default_rng(0).standard_normal((3, 3), dtype=np.float32)


def compiled(body):
    source = f"{HELPER}\nfunc.func @main(%a: {T}) -> {T} {{\n{body}\nreturn %r : {T}\n}}"
    return ml.compile(source, entry="main")


def call(result, argument):
    return f"%{result} = call @helper(%{argument}) : ({T}) -> {T}\n"


def relu(result, x):
    return f"""%{result} = linalg.map ins(%{x} : {T}) outs(%{x} : {T}) (%v: f32, %out: f32) {{
          %zero = arith.constant 0.0 : f32
          %w = arith.maximumf %v, %zero : f32
          linalg.yield %w : f32
        }}\n"""


def helper(x):
    return x @ x + x


def test_a_function_called_twice_has_one_record_of_what_both_calls_absorbed():
    both = compiled(call("x", "a") + relu("y", "x") + call("z", "y") + relu("r", "z"))
    assert [record.absorbed for record in both.report] == [{"c", "relu"}]
    one = compiled(call("x", "a") + relu("y", "x") + call("r", "y"))
    assert [record.absorbed for record in one.report] == [{"c"}]
    np.testing.assert_allclose(one(X), helper(np.maximum(helper(X), 0)), atol=1e-5)


def test_equal_contractions_have_a_record_each_and_an_uncalled_function_has_none():
    twins = compiled(f"%x = {PRODUCT}\n%y = {PRODUCT}\n%r = arith.divf %x, %y : {T}")
    assert [record.lowered for record in twins.report] == [True, True]
    np.testing.assert_allclose(twins(X), np.ones((3, 3)), atol=1e-5)
