"""Small pieces of wording that comparisons, layouts and thread maps share."""

from collections.abc import Iterable, Sequence

import numpy as np


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by(extents: Iterable[int]) -> str:
    return " x ".join(map(str, extents))


def subscript(flat_index: int, shape: Sequence[int]) -> str:
    """An element's place as NumPy would index it: `[3, 5]`."""
    return str([int(part) for part in np.unravel_index(flat_index, shape)]) if len(shape) else ""


def position(linear: int, extents: Sequence[int]) -> str:
    """A thread's or block's index as CUDA has it, x first: `3`, or `(3, 1)` if there are more dimensions."""
    used = significant(extents)
    parts = tuple(int(part) for part in np.unravel_index(linear, used, order="F"))
    return str(parts if len(parts) > 1 else parts[0])


def significant(extents: Sequence[int]) -> tuple[int, ...]:
    """A grid or block without its trailing ones."""
    rank = max((axis + 1 for axis, extent in enumerate(extents) if extent != 1), default=1)
    return tuple(extents[:rank])
