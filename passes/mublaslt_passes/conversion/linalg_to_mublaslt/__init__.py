"""The parts of `convert-linalg-to-mublaslt`, in the order in which a contraction meets them.

- `read` turns IR into scalar expressions over operands with axes.
- `recognise` brings those to a normal form: the formula of `mublaslt.matmul`.
- `decide` takes the longest formula that the numerics allow and the target can do.
- `rewrite` builds it. Nothing before it changes the IR.
"""
