"""Builds a plan, and erases what it absorbed."""
