"""The functions that LLVM calls to round a scalar to bf16, which only a recent libgcc has."""

from __future__ import annotations

from mlir import ir

_NAMES = (b"__truncsfbf2", b"__truncdfbf2")

# A bf16 is returned in the low half of the register that would hold an f32.
_SOURCE = """
llvm.func weak hidden @__truncsfbf2(%x: f32) -> f32 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %half = llvm.mlir.constant(16 : i32) : i32
  %below_tie = llvm.mlir.constant(0x7FFF : i32) : i32
  %nan = llvm.mlir.constant(0x7FC0 : i32) : i32
  %bits = llvm.bitcast %x : f32 to i32
  %high = llvm.lshr %bits, %half : i32
  %odd = llvm.and %high, %one : i32
  %bias = llvm.add %below_tie, %odd : i32
  %sum = llvm.add %bits, %bias : i32
  %rounded = llvm.lshr %sum, %half : i32
  %is_nan = llvm.fcmp "uno" %x, %x : f32
  %chosen = llvm.select %is_nan, %nan, %rounded : i1, i32
  %result = llvm.bitcast %chosen : i32 to f32
  llvm.return %result : f32
}
// The step to f32 rounds to odd, so that rounding again gives what rounding once would.
llvm.func weak hidden @__truncdfbf2(%x: f64) -> f32 {
  %near = llvm.fptrunc %x : f64 to f32
  %back = llvm.fpext %near : f32 to f64
  %size = llvm.intr.fabs(%x) : (f64) -> f64
  %near_size = llvm.intr.fabs(%back) : (f64) -> f64
  %is_above = llvm.fcmp "ogt" %near_size, %size : f64
  %is_inexact = llvm.fcmp "one" %back, %x : f64
  %above = llvm.zext %is_above : i1 to i32
  %inexact = llvm.zext %is_inexact : i1 to i32
  %bits = llvm.bitcast %near : f32 to i32
  %truncated = llvm.sub %bits, %above : i32
  %odd = llvm.or %truncated, %inexact : i32
  %narrow = llvm.bitcast %odd : i32 to f32
  %result = llvm.call @__truncsfbf2(%narrow) : (f32) -> f32
  llvm.return %result : f32
}
"""


def is_called_by(code: bytes) -> bool:
    return any(name in code for name in _NAMES)


def define_in(module: ir.Operation) -> None:
    parsed = ir.Module.parse(_SOURCE, module.context)
    for function in list(parsed.body.operations):
        function.operation.clone(ir.InsertionPoint(module.regions[0].blocks[0]))
