"""Run a launch. The core runs in short slices, so Ctrl-C and progress need no thread."""

import ctypes
import math
import time
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..errors import LaunchError
from .core import state
from .core.codes import MOST_EVENTS, PLANE_BYTES, TAG_COUNT, Shortcut, Status
from .core.machine_state import Grid, KernelCode, Machine, Recorder
from .decode.special_registers import MULTIPROCESSORS, VALUES, Threads
from .decoded import DecodedKernel, ParameterPreset
from .engine import core
from .events import typed
from .image import Image
from .job import Job
from .launch_memory import LaunchMemory
from .memory.addresses import GRID_BARRIER, RESERVED_SHARED_BYTES
from .native.language import as_ctype, as_dtype
from .outcome import Outcome
from .warp import LaunchLog, WarpView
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
            try:
                status = simulation.run()
            finally:
                simulation.pass_on_output(is_last=True)
            return simulation.outcome(status)
        finally:
            simulation.engine.release_all(simulation.address)


def _in_whole_groups(job: Job, image: Image, program: DecodedKernel) -> Job:
    """A block cannot run without its cluster, nor without the grid if it waits for that."""
    if program.syncs_grid and job.blocks is not None:
        job = replace(job, blocks=None)
    if required := image.module.functions[job.entry].directives.get("reqnctapercluster"):
        x, y, z = (*required, 1, 1)[:3]
        job = replace(job, cluster=(x, y, z))
    if job.cluster_size > 1 and job.blocks:
        job = replace(job, blocks=np.unique(job.peers_of(job.blocks)).tolist())
    return job


class _Simulation:
    def __init__(self, image: Image, job: Job) -> None:
        self.engine, self.program = core(can_wait=False), image.program(job.entry, job.shortcuts)
        self.job = job = _in_whole_groups(job, image, self.program)
        self.workspace = Workspace.take() if Shortcut.KEPT_TABLES in job.shortcuts else Workspace()
        self.image = image
        self.memory = LaunchMemory(image.space, image.constants, self.program, job, self.workspace.regions)
        self.failures: list[BaseException] = []
        self.callback = self.memory.callback(self.failures)
        self.log, self.output = LaunchLog(), ""
        checks = (job.check or job.trace) and not job.tape
        # A block's own barriers do not order its reads before a peer's writes, so none can go unrecorded.
        shortcuts = job.shortcuts & ~Shortcut.DEFERRED_READS if job.cluster_size > 1 else job.shortcuts
        self.machine = as_ctype(Machine)(
            checking=checks, watching=checks, tracing=job.trace, shortcuts=shortcuts,
            tape=job.tape.address if job.tape else 0, memory=ctypes.addressof(self.memory.record),
            kernel=self._kernel(), grid=self._grid(), recorder=self._recorder(), **self.workspace.fields,
        )  # fmt: skip
        self.machine.checker.most_shadow_bytes, self.machine.facts.node_count = MOST_SHADOW_BYTES, 1
        self.address = ctypes.addressof(self.machine)

    def _kernel(self) -> Any:
        program = self.program
        self.presets = _presets(program, self.job, self.memory)
        return as_ctype(KernelCode)(
            code=program.code.ctypes.data, entry=program.entry, code_size=len(program.code),
            callees=program.callees.ctypes.data, callee_count=len(program.callees), plane_count=program.plane_count,
            preset=self.presets.ctypes.data, preset_bytes=len(program.presets) * PLANE_BYTES,
            frame_size=program.frame_size, shared_size=self.memory.shared_size, has_shared=bool(program.shared),
            has_block_atomics=program.has_block_atomics, has_groups=program.has_groups, taints_at=program.taints_at,
            has_cluster_barrier=program.has_cluster_barrier,
        )  # fmt: skip

    def _grid(self) -> Any:
        job, threads = self.job, math.prod(self.job.block)
        warps, size, (x, y, z) = -(-threads // 32), job.cluster_size, job.cluster or (1, 1, 1)
        grid = as_ctype(Grid)(
            size_x=job.grid[0], size_y=job.grid[1], threads=threads, warp_count=warps,
            cluster_x=x, cluster_y=y, cluster_z=z, cluster_size=size, cluster_count=math.prod(job.grid) // size,
            most_resident=MULTIPROCESSORS * min(32, 64 // warps) // size,
        )  # fmt: skip
        if job.blocks is not None:
            clusters = np.unique(job.clusters_of(job.blocks)) if size > 1 and job.blocks else job.blocks
            self.chosen = np.array([*clusters, 0], np.int64)
            grid.chosen, grid.cluster_count = self.chosen.ctypes.data, len(clusters)
        return grid

    def _recorder(self) -> Any:
        if not self.job.trace:
            self.tallies, self.traffic, self.accesses = _UNTRACED
            return as_ctype(Recorder)()
        self.tallies, self.traffic, self.accesses = _recorder_tables(len(self.program.code), MOST_LOGGED_ELEMENTS)
        return as_ctype(Recorder)(
            tallies=self.tallies.ctypes.data, traffic=self.traffic.ctypes.data, log=self.accesses.ctypes.data,
            log_room=MOST_LOGGED_ELEMENTS,
        )  # fmt: skip

    def run(self) -> Literal["finished", "faulted", "budget"]:
        job, machine = self.job, self.machine
        budget = 2**62 if job.max_instructions is None else job.max_instructions
        warp = WarpView(self.engine, machine, self.program, self.memory, self.log)
        reported = time.monotonic()
        while machine.status != Status.FINISHED:
            if machine.instructions > budget:
                return "budget"
            if machine.instructions >= SLICE:
                self.engine = core()
            machine.pause_at = min(machine.instructions + SLICE, budget + 1)
            if self.engine.resume(self.address) == Status.NEEDS_PYTHON:
                machine.status = Status.RUNNING
                warp.run_op()
            if job.tape:
                job.tape.ration(self.tallies)
            if self.failures:
                raise self.failures[0]
            if machine.status == Status.FAULTED:
                return "faulted"
            if machine.status == Status.OUT_OF_MEMORY:
                raise LaunchError("The simulator ran out of memory for this launch's registers, stacks or barriers.")
            if time.monotonic() > reported + PROGRESS_SECONDS:
                self.pass_on_output(is_last=False)
                if job.progress:
                    total = 0 if self.program.syncs_grid else machine.grid.cluster_count * job.cluster_size
                    job.progress(machine.grid.finished * job.cluster_size, total)
                reported = time.monotonic()
        return "finished"

    def pass_on_output(self, is_last: bool) -> None:
        text = self.log.fresh_text(is_last)
        self.output += text
        if text and self.job.on_output:
            self.job.on_output(text)

    def outcome(self, status: Literal["finished", "faulted", "budget"]) -> Outcome:
        machine, recorder = self.machine, self.machine.recorder
        events = []
        if machine.event_count:
            events = list(typed(self.workspace.events[:MOST_EVENTS], self.log.event_fields))
            for event in events if self.job.cluster_size > 1 or self.program.maps_addresses else ():
                if place := self.memory.places.get(event.tag):
                    event.rank, event.address = place.unmapped(event.address)
        elif not machine.search.number and Shortcut.KEPT_TABLES in self.job.shortcuts:
            self.workspace.pass_on([tag for tag in self.memory.places if tag < TAG_COUNT])
        return Outcome(
            status, self.job, self.image, self.program, self.memory, self.output, machine.instructions,
            machine.grid.finished * self.job.cluster_size, events, self.log.notes,
            self.tallies, self.traffic, self.accesses[: recorder.log_count], bool(recorder.log_full),
            log_limit=MOST_LOGGED_ELEMENTS,
            stopped_watching=bool(machine.checking and (machine.checker.shadow_full or not machine.watching)),
            starved=bool(machine.grid.starved), writers=self.memory.writers,
            blocks_interact=recorder.blocks_interact,
        )  # fmt: skip


def _recorder_tables(ops: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    tallies, traffic = np.zeros(ops, as_dtype(state.Tally)), np.zeros((ops, 2, 2), as_dtype(state.Traffic))
    return tallies, traffic, np.empty(rows, as_dtype(state.Logged))


_UNTRACED = _recorder_tables(0, 0)


def _presets(program: DecodedKernel, job: Job, memory: LaunchMemory) -> np.ndarray:
    """[warp, plane, lane]: the planes that hold literals, parameters and special registers."""
    shape, parameters = (job.grid, job.block, job.shared_bytes, job.cluster, job.cooperative), memory.parameters
    last_shape, last_parameters, planes = program.last_presets
    if shape != last_shape or Shortcut.KEPT_PRESETS not in job.shortcuts:
        planes, last_parameters = _presets_of_shape(program, job, memory), b""
    if parameters != last_parameters:
        planes = planes.copy()
        for index, preset in enumerate(program.presets):
            if isinstance(preset, ParameterPreset):
                part = slice(preset.offset, preset.offset + preset.size)
                if parameters[part] != last_parameters[part]:
                    planes[:, index] = int.from_bytes(parameters[part], "little", signed=preset.signed) % 2**32
    program.last_presets = shape, parameters, planes
    return planes


def _presets_of_shape(program: DecodedKernel, job: Job, memory: LaunchMemory) -> np.ndarray:
    """With zeros for the parameters."""
    number = np.arange(-(-math.prod(job.block) // 32) * 32, dtype=np.int64).reshape(-1, 32)
    threads = Threads(
        number, job.grid, job.block, job.shared_bytes, memory.shared_size - RESERVED_SHARED_BYTES,
        job.cluster or (1, 1, 1), bool(job.cluster), GRID_BARRIER.address * job.cooperative,
    )  # fmt: skip
    planes = np.empty((len(number), len(program.presets), 32), np.uint32)
    planes[:] = np.array([preset if isinstance(preset, int) else 0 for preset in program.presets], np.int64)[:, None]
    for index, preset in enumerate(program.presets):
        if isinstance(preset, str):
            planes[:, index] = VALUES[preset](threads)
    return planes
