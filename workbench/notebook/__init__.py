"""Magics, cells and progress bars."""
