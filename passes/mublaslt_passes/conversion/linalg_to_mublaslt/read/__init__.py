"""Reads linalg as scalar expressions over operands with axes."""
