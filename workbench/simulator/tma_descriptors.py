"""The simulator's own 128-byte form of a tensor map, and the swizzles that TMA and wgmma share."""

import struct
import zlib
from dataclasses import dataclass
from math import prod

import numpy as np

CHUNK = 16  # bytes: the unit in which tiles are copied and swizzled
SIZE = 128
ADDRESS_BYTES = 8  # at the start, filled in at launch, and outside the checksum

_MAGIC = b"WBTM"
_FIELDS = struct.Struct("<4sBBB5Q5H4Q27s")  # magic, rank, item size, swizzle, shape, box, strides, dtype's name
_MOST_AXES = 5


def swizzled(offsets: np.ndarray, swizzle: int, first_line: int = 0) -> np.ndarray:
    """Shared-memory offsets with the low bits of their 128-byte line's number XORed into their chunk's number."""
    return offsets ^ (((offsets >> 7) - first_line) % max(1, swizzle // CHUNK) * CHUNK)


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * prod(shape[axis:]) for axis in range(1, len(shape)))


@dataclass(frozen=True)
class Descriptor:
    """A box over an array whose rows are contiguous. Axes are in NumPy's order."""

    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    strides: tuple[int, ...]  # in bytes, of each axis but the last

    def encode(self) -> bytes:
        rank = len(self.shape)
        unused = (0,) * (_MOST_AXES - rank)
        numbers = (rank, self.itemsize, self.swizzle, *self.shape, *unused, *self.box, *unused, *self.strides, *unused)
        fields = _FIELDS.pack(_MAGIC, *numbers, self.dtype.encode())
        return bytes(ADDRESS_BYTES) + fields + _checksum(fields)

    @classmethod
    def decode(cls, data: bytes) -> "Descriptor | None":
        """None unless the bytes are exactly as `encode` left them, but for the address."""
        fields = data[ADDRESS_BYTES : ADDRESS_BYTES + _FIELDS.size]
        if not fields.startswith(_MAGIC) or not data.endswith(_checksum(fields)):
            return None
        _, rank, itemsize, swizzle, *extents, dtype = _FIELDS.unpack(fields)
        shape, box = extents[:rank], extents[_MOST_AXES : _MOST_AXES + rank]
        strides = extents[2 * _MOST_AXES :][: rank - 1]
        return cls(dtype.rstrip(b"\0").decode(), itemsize, tuple(shape), tuple(box), swizzle, tuple(strides))

    @property
    def row_pitch(self) -> int:
        """Bytes from one row of the box to the next, in shared memory."""
        return self.swizzle or self.box[-1] * self.itemsize


def _checksum(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")
