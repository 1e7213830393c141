"""From `mublaslt.attention` to blocks of queries, each two library calls and a softmax."""
