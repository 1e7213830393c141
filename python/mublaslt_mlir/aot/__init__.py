"""Compiles ahead of time, for C programs that have the runtime and no Python."""
