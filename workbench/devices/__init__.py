"""Where memory lives and kernels run: the simulator, or a GPU."""
