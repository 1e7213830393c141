"""Emulates wide products with narrow ones, where the library cannot or gains nothing by it."""
