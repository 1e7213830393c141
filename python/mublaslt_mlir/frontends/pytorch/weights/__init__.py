"""Keeps the packed copies of frozen weights up to date."""
