"""Modules, kernels and launches: pack arguments, then run them on CuPy or in the simulator."""
