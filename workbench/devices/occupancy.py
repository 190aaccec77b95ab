"""What one multiprocessor holds, and so how many blocks of a kernel it runs at once."""

import re
from functools import cache
from typing import NamedTuple

WARP = 32
REGISTERS_PER_BLOCK = 65536
_PARTITIONS = 4  # a multiprocessor's registers are split four ways, and each warp lives in one part
_REGISTER_UNIT = 256


class Limits(NamedTuple):
    warps: int
    blocks: int
    shared_kb: int
    reserved_bytes: int = 1024  # of shared memory, that the system takes for each block
    shared_unit: int = 128

    @property
    def shared_per_block(self) -> int:
        return self.shared_kb * 1024 - self.reserved_bytes


# By compute capability. One that is not listed has the limits of the one before it.
_LIMITS = {
    0: Limits(64, 32, 48, 0, 256),
    70: Limits(64, 32, 96, 0, 256),
    75: Limits(32, 16, 64, 0, 256),
    80: Limits(64, 32, 164),
    86: Limits(48, 16, 100),
    87: Limits(48, 16, 164),
    89: Limits(48, 24, 100),
    90: Limits(64, 32, 228),
    110: Limits(48, 24, 228),
    120: Limits(48, 24, 100),
}


class Occupancy(float):
    """The share of a multiprocessor's warp slots that a kernel fills, from 0 to 1."""

    blocks: int  # on each multiprocessor at once
    warps: int
    limited_by: str

    def __repr__(self) -> str:
        blocks = f"{self.blocks} block{'s' * (self.blocks != 1)}"
        return f"{self:.0%} occupancy: {blocks} ({self.warps} warps) per multiprocessor, limited by {self.limited_by}"


def capability(arch: str) -> int:
    """90 for "sm_90a"."""
    return int(re.sub(r"\D", "", arch) or 0)


@cache
def limits_of(arch: str) -> Limits:
    return _LIMITS[max(known for known in _LIMITS if known <= capability(arch))]


def most_threads(registers: int) -> int:
    """How many threads a multiprocessor has registers for, if each needs `registers`."""
    per_warp = _round_up(max(registers, 1) * WARP, _REGISTER_UNIT)
    return REGISTERS_PER_BLOCK // _PARTITIONS // per_warp * _PARTITIONS * WARP


def occupancy(arch: str, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    limits, warps = limits_of(arch), -(-threads // WARP)
    shared = _round_up(shared_bytes + limits.reserved_bytes, limits.shared_unit)
    room = {
        "its warp slots": limits.warps // warps,
        "its block slots": limits.blocks,
        "registers": most_threads(registers) // WARP // warps,
        "shared memory": limits.shared_kb * 1024 // max(shared, 1),
    }
    limited_by, blocks = min(room.items(), key=lambda item: item[1])
    result = Occupancy(blocks * warps / limits.warps)
    result.blocks, result.warps, result.limited_by = blocks, blocks * warps, limited_by
    return result


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
