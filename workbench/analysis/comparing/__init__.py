"""Comparing a result with its reference."""
