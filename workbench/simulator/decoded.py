"""A kernel, decoded for the core."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..ptx.syntax import Instruction
from .core.codes import Flag, OpKind, Space
from .memory.addresses import Place

GRID_WORKSPACE = "%envreg2"  # where cooperative groups look for the memory behind grid.sync()


class Origin(NamedTuple):
    """Where an op came from."""

    instruction: Instruction
    is_counted: bool  # the first op of its instruction


class ParameterPreset(NamedTuple):
    """A plane that holds one word of a kernel parameter."""

    offset: int
    size: int
    signed: bool


# What a preset plane holds: a literal word, a special register by name, or part of a parameter.
Preset = int | str | ParameterPreset


@dataclass
class DecodedKernel:
    code: np.ndarray  # of core.state.Op
    operands: np.ndarray  # what the ops point into
    origins: list[Origin]
    python_ops: dict[int, Callable[[Any], None]]  # each takes a WarpView
    register_planes: dict[int, dict[str, int]]  # for each Python op, the first plane of each register
    symbols: dict[int, dict[str, Place]]  # and the variables that it can name
    functions: dict[str, range]  # the ops of each, by its name
    entry: int
    callees: np.ndarray  # of core.state.Callee
    plane_count: int
    presets: list[Preset]  # the last planes
    frame_size: int
    taints_at: int  # see `core.machine_state.KernelCode`
    parameters: list[Place]
    shared: list[Place]
    local: list[Place]
    constant: list[Place]
    find_sources: Callable[[], dict[int, set[int]]]  # few launches need `address_sources`
    line_of: Callable[[str, Instruction], str]  # in words, given its function's name
    last_presets: tuple[object, bytes, np.ndarray] = (None, b"", np.zeros(0))  # its shape, parameters and planes

    def function_at(self, pc: int) -> range:
        return next((ops for ops in reversed(self.functions.values()) if pc in ops), range(0))

    @cached_property
    def has_block_atomics(self) -> bool:
        """Whether an atomic of block or cluster scope may reach memory that other blocks can."""
        is_open = (self.code["space"] != Space.SHARED) | self.maps_addresses
        flags = self.code["flags"][is_open & (self.code["kind"] != OpKind.FENCE)]
        return bool((flags & (Flag.BLOCK_SCOPE | Flag.CLUSTER_SCOPE)).any())

    @cached_property
    def maps_addresses(self) -> bool:
        return any(origin.instruction.name == "mapa" for origin in self.origins)

    @cached_property
    def has_cluster_barrier(self) -> bool:
        return OpKind.CLUSTER_WAIT in self.code["kind"]

    @cached_property
    def syncs_grid(self) -> bool:
        return GRID_WORKSPACE in self.presets

    @cached_property
    def address_sources(self) -> dict[int, set[int]]:
        """For each of the kernel's accesses whose address comes from parameters alone, their offsets."""
        return self.find_sources()

    @cached_property
    def has_groups(self) -> bool:
        return bool(np.isin(self.code["kind"], (OpKind.COMMIT, OpKind.WAIT)).any())
