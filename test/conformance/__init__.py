"""One suite of hand-written `mublaslt.matmul` IR for every target."""
