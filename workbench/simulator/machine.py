"""Run a launch. The core runs in short slices, so Ctrl-C and progress need no thread."""

import ctypes
import math
import time
from typing import Any, Literal

import numpy as np

from ..errors import LaunchError
from .core import state
from .core.codes import MOST_EVENTS, PLANE_BYTES, TAG_COUNT, Status
from .decode.program import ParameterPreset, Program
from .decode.special_registers import MULTIPROCESSORS, VALUES, Threads
from .engine import warm_up
from .events import typed
from .image import Image
from .job import Job
from .launch_memory import LaunchMemory
from .memory.addresses import RESERVED_SHARED_BYTES
from .native.language import as_ctype, as_dtype
from .outcome import Outcome
from .warp import LaunchLog, Warp
from .workspace import Workspace

SLICE = 100_000  # warp instructions
PROGRESS_SECONDS = 0.1
MOST_SHADOW_BYTES = 256 * 2**20
MOST_LOGGED_ELEMENTS = 500_000


def run(image: Image, job: Job) -> Outcome:
    """A kernel's faults are the outcome's events, not exceptions. With no journal, nothing changes until `commit`."""
    with image.space.lock:
        simulation = _Simulation(image, job)
        try:
            return simulation.outcome(simulation.run())
        finally:
            simulation.engine.release_all(simulation.address)


class _Simulation:
    def __init__(self, image: Image, job: Job) -> None:
        self.engine, self.job, self.program = warm_up(), job, image.program(job.entry)
        self.workspace = Workspace.take()
        self.memory = LaunchMemory(image, self.program, job, self.workspace.regions)
        self.failures: list[BaseException] = []
        self.callbacks = self.memory.callbacks(self.failures)
        self.tables = self._tables()
        self.machine = self._machine()
        self.address = ctypes.addressof(self.machine)
        self.notebook = LaunchLog()

    def _tables(self) -> dict[str, np.ndarray]:
        """The arrays that the machine points to, by field, other than the workspace's."""
        job, program = self.job, self.program
        traced_ops = len(program.code) if job.trace else 0
        tables = {
            "code": program.code,
            "callees": program.callees,
            "preset": _presets(program, job, self.memory),
            "tallies": np.zeros(traced_ops, as_dtype(state.Tally)),
            "traffic": np.zeros((traced_ops, 2, 2), as_dtype(state.Traffic)),
            "log": np.empty(MOST_LOGGED_ELEMENTS if job.trace else 0, as_dtype(state.Logged)),
        }
        return tables if job.blocks is None else tables | {"chosen": np.array([*job.blocks, 0], np.int64)}

    def _machine(self) -> Any:
        job, program = self.job, self.program
        threads, checks = math.prod(job.block), (job.check or job.trace) and not job.tape
        warps = -(-threads // 32)
        return as_ctype(state.Machine)(
            **{name: table.ctypes.data for name, table in self.tables.items()}, **self.workspace.fields,
            checking=checks, watching=checks, tracing=job.trace, tape=job.tape.address if job.tape else 0,
            entry=program.entry, code_size=len(program.code), callee_count=len(program.callees),
            plane_count=program.plane_count, preset_bytes=len(program.presets) * PLANE_BYTES,
            frame_size=program.frame_size, shared_size=self.memory.shared_size, has_shared=bool(program.shared),
            memory=ctypes.addressof(self.memory.record),
            grid_x=job.grid[0], grid_y=job.grid[1], threads=threads, warp_count=warps,
            block_count=math.prod(job.grid) if job.blocks is None else len(job.blocks),
            most_resident=MULTIPROCESSORS * min(32, 64 // warps),
            block_atomics=program.has_block_atomics, has_groups=program.has_groups,
            node_count=1, most_shadow_bytes=MOST_SHADOW_BYTES, log_room=MOST_LOGGED_ELEMENTS,
        )  # fmt: skip

    def run(self) -> Literal["finished", "faulted", "budget"]:
        job, machine = self.job, self.machine
        budget = 2**62 if job.max_instructions is None else job.max_instructions
        warp = Warp(self.engine, machine, self.program, self.memory, self.notebook)
        reported = time.monotonic()
        while machine.status != Status.FINISHED:
            if machine.instructions > budget:
                return "budget"
            machine.pause_at = min(machine.instructions + SLICE, budget + 1)
            if self.engine.resume(self.address) == Status.NEEDS_PYTHON:
                machine.status = Status.RUNNING
                warp.run_op()
            if self.failures:
                raise self.failures[0]
            if machine.status == Status.FAULTED:
                return "faulted"
            if machine.status == Status.OUT_OF_MEMORY:
                raise LaunchError("The simulator ran out of memory for this launch's registers, stacks or barriers.")
            if job.progress and time.monotonic() > reported + PROGRESS_SECONDS:
                job.progress(machine.finished, machine.block_count)
                reported = time.monotonic()
        return "finished"

    def outcome(self, status: Literal["finished", "faulted", "budget"]) -> Outcome:
        machine, tables = self.machine, self.tables
        events = []
        if machine.event_count:
            events = list(typed(self.workspace.events[:MOST_EVENTS], self.notebook.event_fields))
        elif not machine.search:
            self.workspace.pass_on([tag for tag in self.memory.places if tag < TAG_COUNT])
        return Outcome(
            status, self.job, self.program, self.memory, self.notebook.text(), machine.instructions, machine.finished,
            events, self.notebook.notes,
            tables["tallies"], tables["traffic"], tables["log"][: machine.log_count], bool(machine.log_full),
            log_limit=MOST_LOGGED_ELEMENTS,
            stopped_watching=bool(machine.checking and (machine.shadow_full or not machine.watching)),
            starved=bool(machine.starved), writers=self.memory.writers, blocks_interact=bool(machine.blocks_interact),
        )  # fmt: skip


def _presets(program: Program, job: Job, memory: LaunchMemory) -> np.ndarray:
    """[warp, plane, lane]: the planes that hold literals, parameters and special registers."""
    key, (last_key, last_planes) = (job.grid, job.block, job.shared_bytes, memory.parameters), program.last_presets
    if key == last_key:
        return last_planes
    number = np.arange(-(-math.prod(job.block) // 32) * 32, dtype=np.int64).reshape(-1, 32)
    threads = Threads(number, job.grid, job.block, job.shared_bytes, memory.shared_size - RESERVED_SHARED_BYTES)

    def word(preset: int | str | ParameterPreset) -> int:
        if isinstance(preset, ParameterPreset):
            return int.from_bytes(memory.parameters[preset.offset :][: preset.size], "little", signed=preset.signed)
        return preset if isinstance(preset, int) else 0

    planes = np.empty((len(number), len(program.presets), 32), np.uint32)
    planes[:] = np.array([word(preset) for preset in program.presets], np.int64)[:, None]
    for index, preset in enumerate(program.presets):
        if isinstance(preset, str):
            planes[:, index] = VALUES[preset](threads)
    program.last_presets = key, planes
    return planes
