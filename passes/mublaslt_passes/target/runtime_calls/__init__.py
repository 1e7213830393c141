"""Writes the small functions through which compiled code calls the runtime."""
