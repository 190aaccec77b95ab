"""A banded CSR matrix with three or four entries in a row times a vector, with a whole warp or four lanes for each row."""

import numpy as np


def args(rng):
    rows = 1 << 22
    lengths = rng.integers(3, 5, rows, np.int32)
    start = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    owner = np.repeat(np.arange(rows, dtype=np.int32), lengths)
    col = np.clip(owner + rng.integers(-8, 9, owner.size, np.int32), 0, rows - 1).astype(np.int32)
    return dict(
        start=start,
        col=col,
        val=rng.random(col.size, np.float32),
        x=rng.random(rows, np.float32),
        y=np.zeros(rows, np.float32),
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"warp_per_row": (524288, 256, 0, "divergence"), "four_lanes_per_row": (65536, 256, 0, None)}
