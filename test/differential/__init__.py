"""Generates linalg programs, and compares their compiled results with NumPy's."""
