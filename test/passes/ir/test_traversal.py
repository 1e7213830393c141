"""Walking IR."""

import pytest
from mlir import ir

import mublaslt_dialect
from mublaslt_passes.ir.traversal import walk


def test_ctrl_c_during_a_walk_stays_an_interrupt():
    class Interrupting:
        def __contains__(self, name):
            raise KeyboardInterrupt

    module = ir.Module.parse("func.func private @f()", mublaslt_dialect.new_context())
    with pytest.raises(KeyboardInterrupt):
        walk(module.operation, Interrupting())
