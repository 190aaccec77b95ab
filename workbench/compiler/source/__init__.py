"""Reading CUDA C++ without compiling it."""
