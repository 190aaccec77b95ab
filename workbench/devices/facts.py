"""What is known of GPUs: the limits of each architecture, and the figures of one card."""

from functools import cache
from typing import NamedTuple

from ..compiler.options import arch_number
from ..simulator.decode.special_registers import MULTIPROCESSORS

REGISTERS_PER_BLOCK = 65536


class Limits(NamedTuple):
    """What one multiprocessor holds."""

    warps: int
    blocks: int
    shared_kb: int
    shared_kb_per_block: int  # with an opt-in, past 48
    reserved_bytes: int = 1024  # of shared memory, that the system takes for each block
    shared_unit: int = 128  # a block's shared memory is rounded up to this many bytes

    @property
    def shared_per_block(self) -> int:
        return self.shared_kb_per_block * 1024


# By compute capability. One that is not listed has the limits of the one before it.
_LIMITS = {
    0: Limits(64, 32, 64, 48, 0, 256),
    52: Limits(64, 32, 96, 48, 0, 256),
    53: Limits(64, 32, 64, 48, 0, 256),
    61: Limits(64, 32, 96, 48, 0, 256),
    62: Limits(64, 32, 64, 48, 0, 256),
    70: Limits(64, 32, 96, 96, 0, 256),
    75: Limits(32, 16, 64, 64, 0, 256),
    80: Limits(64, 32, 164, 163),
    86: Limits(48, 16, 100, 99),
    87: Limits(48, 16, 164, 163),
    89: Limits(48, 24, 100, 99),
    90: Limits(64, 32, 228, 227),
    110: Limits(48, 24, 228, 227),
    120: Limits(48, 24, 100, 99),
}


@cache
def limits_of(arch: str) -> Limits:
    return _LIMITS[max(known for known in _LIMITS if known <= arch_number(arch))]


class Card(NamedTuple):
    """One GPU. A real one's figures come from its driver."""

    name: str
    arch: str
    multiprocessors: int
    l2_bytes: int
    clock_khz: int
    memory_bytes: int

    @property
    def limits(self) -> Limits:
        return limits_of(self.arch)


# The simulator has the figures of an H100.
SIMULATED = Card("Kernel Workbench simulator", "sm_90", MULTIPROCESSORS, 50 << 20, 1_980_000, 80 << 30)
