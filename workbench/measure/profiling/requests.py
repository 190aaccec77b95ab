"""What each request of a warp costs, from its lanes' addresses. Arrays here are [request, lane], with -1 if idle."""

import numpy as np

SECTOR, LINE, BANKS = 32, 128, 32
_LINES_PER_WAVEFRONT = 4  # L1 looks up this many in a cycle
_LANES = np.arange(32)


def distinct(values: np.ndarray) -> np.ndarray:
    """Each request's values in order, with -1 in place of repeats."""
    ordered = np.sort(values, axis=1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = -1
    return ordered


def count(values: np.ndarray) -> np.ndarray:
    return (values >= 0).sum(axis=1)


def repeats(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each request's values in order, and for each how many lanes so far have had it."""
    ordered = np.sort(values, axis=1)
    starts = np.where(np.diff(ordered, prepend=-2) != 0, _LANES, 0)
    return ordered, np.where(ordered >= 0, _LANES + 1 - np.maximum.accumulate(starts, axis=1), 0)


def deepest_bank(words: np.ndarray, banks: int = BANKS) -> np.ndarray:
    """The most words that a request wants from one bank."""
    slots = np.where(words >= 0, words % banks, banks) + (banks + 1) * np.arange(len(words))[:, None]
    depths = np.bincount(slots.ravel(), minlength=len(words) * (banks + 1)).reshape(-1, banks + 1)
    return depths[:, :banks].max(axis=1)


def shared_wavefronts(offsets: np.ndarray, width: int, is_load: bool) -> tuple[np.ndarray, np.ndarray]:
    """The passes through shared memory, and the fewest that the request could take.

    A pass serves 128 bytes' worth of lanes, or twice that if a load's lanes agree in pairs.
    """
    width = max(width, 4)
    items, banks = offsets // width, LINE // width

    def in_groups(size: int) -> np.ndarray:
        depths = deepest_bank(distinct(items.reshape(-1, size)), banks).reshape(len(items), -1)
        return np.stack([depths.sum(axis=1), (depths > 0).sum(axis=1)])

    passes = in_groups(banks)
    if width > 4 and is_load:
        partners = (items[:, _LANES ^ distance] for distance in (1, 2))
        agree = [((items == each) | (items < 0) | (each < 0)).all(axis=1) for each in partners]
        passes = np.where(agree[0] | agree[1], in_groups(2 * banks), passes)
    return passes[0], passes[1]


def global_wavefronts(offsets: np.ndarray, width: int, lines: np.ndarray) -> np.ndarray:
    """L1 has the same banks as shared memory, and must also look each line up."""
    return np.maximum(shared_wavefronts(offsets, width, True)[0], lines / _LINES_PER_WAVEFRONT)


def local_offsets(offsets: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Where local memory really lies: word by word, with the same word of a warp's 32 threads in one line."""
    return np.where(offsets >= 0, (offsets // 4 * 32 + warps[:, None]) * LINE + 4 * _LANES, -1)


def usual_stride(offsets: np.ndarray) -> int:
    """The distance between neighbouring lanes, if most agree on it."""
    steps = np.diff(offsets[:64])[(offsets[:64, 1:] >= 0) & (offsets[:64, :-1] >= 0)]
    values, counts = np.unique(steps, return_counts=True)
    return int(abs(values[counts.argmax()])) if 2 * counts.max(initial=0) > len(steps) else 0
