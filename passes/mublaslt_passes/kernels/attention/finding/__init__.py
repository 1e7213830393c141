"""The parts of `mublaslt-fuse-attention`. Only `rewrite` changes the IR."""
