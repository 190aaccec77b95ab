"""Modules, kernels, launches and settings."""
