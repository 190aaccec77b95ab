"""Attention over 256 keys with a thread for each query, keeping all the scores or a running sum."""

import numpy as np


def args(rng):
    queries = 1 << 17
    return dict(
        q=rng.random(16 * queries, np.float32),
        k=rng.random(4096, np.float32),
        v=rng.random(4096, np.float32),
        out=np.zeros(16 * queries, np.float32),
        keys=256,
    )


LAUNCHES = {"kept_scores": (1024, 128, 0, "local-memory"), "running": (1024, 128, 0, None)}
