"""From Python's arrays to a call of compiled code."""
