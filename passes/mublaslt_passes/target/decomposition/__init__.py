"""Spells a `mublaslt.matmul` out as the products that a target has, and linalg."""
