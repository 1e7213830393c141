"""Brings expressions to the formula of `mublaslt.matmul`, whatever their spelling."""
