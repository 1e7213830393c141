"""The mublaslt MLIR dialect: registration, op builders and typed attributes."""

from mublaslt_dialect import attributes, ops, remarks
from mublaslt_dialect.context import new_context, register

__all__ = ["attributes", "new_context", "ops", "register", "remarks"]
