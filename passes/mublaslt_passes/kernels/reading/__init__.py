"""Reads the operations of a block into tensors defined by scalar expressions."""
