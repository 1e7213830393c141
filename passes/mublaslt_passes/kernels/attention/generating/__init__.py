"""From `mublaslt.attention` to launches of kernels."""
