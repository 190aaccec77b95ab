"""Small pieces of wording, and of checking, that reports share."""

import difflib
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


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


def suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, list(known), n=1))


def is_positive_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) > 0


def checked_extents(value: Any, subject: str) -> tuple[int, ...]:
    """A shape, from a positive integer or a sequence of them."""
    parts = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not parts or not all(map(is_positive_integer, parts)):
        raise ArgumentError(f"{subject} must be a positive integer or a tuple of them, not {value!r}.")
    return tuple(map(int, parts))
