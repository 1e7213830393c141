"""Reads an ATen graph, and cuts it into regions."""
