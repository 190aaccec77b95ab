"""Layer normalisation on one block, with a thread for each row, and with a block for each row."""

import numpy as np


def args(rng):
    rows, cols = 4096, 1024
    return dict(x=rng.random(rows * cols, np.float32), y=np.zeros(rows * cols, np.float32), rows=rows, cols=cols)


LAUNCHES = {
    "one_block": (1, 256, 0, "too-few-blocks"),
    "thread_per_row": (16, 256, 0, "too-few-blocks"),
    "block_per_row": (4096, 256, 0, None),
}
