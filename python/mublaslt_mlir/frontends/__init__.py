"""Adapters that bring PyTorch and JAX programs to the compiler."""
