"""Row softmax by one warp from a shared copy of the row, sized for the longest row allowed or for the actual one."""

import numpy as np


def args(rng):
    rows, cols = 131072, 256
    return dict(x=rng.random(rows * cols, np.float32), y=np.zeros(rows * cols, np.float32), cols=cols)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"worst_case_buffer": (131072, 32, 0, "occupancy"), "fitted_buffer": (16384, 256, 8192, None)}
