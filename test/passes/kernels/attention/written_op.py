"""`mublaslt.attention` written by hand, with its meaning in NumPy."""

import numpy as np


def written(kind, sizes, body, extras="", attributes="", elements=("f32", "f32", "f32"), head=""):
    """The op on two heads that share their keys. `extras` is the type of %mask, if there is one."""
    (m, n, d, e), (factor, value, result) = sizes, elements
    q, k = f"{kind}<2x{m}x{d}x{factor}>", f"{kind}<1x{n}x{d}x{factor}>"
    v, o = f"{kind}<1x{n}x{e}x{value}>", f"{kind}<2x{m}x{e}x{result}>"
    given = f", %mask: {extras}" if extras and not head else ""
    mask = f", %m: {extras.rpartition('x')[2][:-1]}" if extras else ""
    is_tensor = kind == "tensor"
    return f"""
    func.func @main(%q: {q}, %k: {k}, %v: {v}, %out: {o}{given}) -> {o} {{
      {head}
      {"%o =" * is_tensor} mublaslt.attention ins(%q, %k, %v : {q}, {k}, {v})
          {f"with(%mask : {extras})" * bool(extras)} outs(%out : {o}) {attributes} {{
      ^bb0(%s: f32, %h: index, %i: index, %j: index{mask}):
        {body}
        mublaslt.yield %t : f32
      }} {f"-> {o}" * is_tensor}
      return {"%o" if is_tensor else "%out"} : {o}
    }}"""


def arrays(m, n, d, e):
    random = np.random.default_rng(0)
    shapes = (2, m, d), (1, n, d), (1, n, e), (2, m, e)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def attended(q, k, v, mask=0.0):
    scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) + mask
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True) @ v.astype(np.float64)


ADD_MASK = "%t = arith.addf %s, %m : f32"
