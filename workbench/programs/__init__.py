"""Whole programs: built by nvcc, and run in a child process on a GPU or on the simulator."""
