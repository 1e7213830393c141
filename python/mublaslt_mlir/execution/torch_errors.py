"""Errors that are PyTorch's as well as ours. Importing this module imports PyTorch."""

import torch

from mublaslt_dialect.errors import ExecutionError


class OutOfMemoryError(ExecutionError, torch.OutOfMemoryError):
    """A call on PyTorch's tensors could not get memory."""
