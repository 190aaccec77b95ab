"""Running and tracing a call in the simulator."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..analysis.findings.diagnosis import advise, explain
from ..analysis.findings.listing import Declared, Listing, named_headers
from ..analysis.trace import Trace
from ..arguments.arrays import ArrayView, stretches
from ..arguments.packing import Reference
from ..compiler import Program, Variable
from ..compiler.program import Resources
from ..errors import FATAL_KINDS, ArgumentError, KernelError, LaunchError
from ..simulator.image import Image
from ..simulator.job import Buffer, Job, Pointer
from ..simulator.memory.address_space import PROCESS_SPACE, AddressSpace, Allocation
from ..simulator.memory.backing import Journal
from ..simulator.memory.borrowing import ALIGNMENT
from ..simulator.outcome import Outcome
from . import printing
from .call import Call
from .cuda import transfers
from .facts import SIMULATED
from .occupancy import check_fit, check_residency
from .second_look import Look, SecondLook
from .variables import LoadedModule

_MOST_KEPT_BYTES = 128 << 20


class SimulatedProgram(LoadedModule):
    def __init__(self, program: Program, space: AddressSpace) -> None:
        super().__init__(program)
        self.image = Image(program.syntax, program.source_name, space)
        self.listings: dict[tuple[str, str], Listing] = {}  # by a kernel's name and entry
        self.second_looks: dict[tuple[str, str], SecondLook] = {}

    def resources(self, entry: str) -> tuple[str, Resources]:
        known = self.program.kernels[entry].resources
        if known.shared_bytes is None:
            known = known._replace(shared_bytes=self.image.static_shared_bytes(entry))
        return self.program.arch, known

    def read(self, symbol: str, stream: int | None = None) -> bytes:
        return self.image.variable(symbol).tobytes()

    def write(self, symbol: str, data: bytes) -> None:
        self.image.variable(symbol)[:] = np.frombuffer(data, np.uint8)


class SimulatedDevice:
    """The simulator as a `Device`."""

    card = SIMULATED

    def __init__(self, space: AddressSpace) -> None:
        self.space = space
        self._last_copies: list[np.ndarray] = []

    def load(self, program: Program) -> SimulatedProgram:
        return SimulatedProgram(program, self.space)

    def allocate(self, size: int, name: str = "") -> int:
        return self.space.allocate(size, name).address

    def free(self, address: int) -> None:
        self.space.free(self._holder(address, 0))

    def copy(self, target: int | np.ndarray, source: int | np.ndarray, size: int) -> None:
        with self.space.lock:
            self._bytes(target, size)[:] = self._bytes(source, size)

    def launch(self, call: Call) -> None:
        """Run a call for real, leaving a trace with each `wb.tracing` block that is open."""
        with _within_memory(), self.space.lock, Journal() as journal:
            call.undo.append(journal.undo)
            self._last_copies = []
            simulation = self._prepare(call)
            call.state.variables.move_to(simulation.module)
            if call.settings.collectors:  # a trace keeps the results, so they cannot be the caller's own bytes
                look = simulation.second_look(every_time=True)
                outcome = simulation.run(check=True, trace=True, on_output=printing.show)
            else:
                look = simulation.second_look() if call.settings.check else Look()
                outcome = simulation.run(check=bool(call.settings.check), journal=journal, on_output=printing.show)
            _report(simulation, outcome, look)
            simulation.commit(outcome, journal)
            # Freeing these takes a while, and a Ctrl-C in that while would find nothing left to restore from.
            if sum(each.nbytes for each in journal.copies) <= _MOST_KEPT_BYTES:
                self._last_copies = journal.copies

    def trace(self, call: Call) -> Trace:
        """Run a call on copies, and keep all that it does."""
        with _within_memory():
            simulation = self._prepare(call)
            call.state.variables.copy_to(simulation.module, simulation.module.movable)
            trace = Trace(simulation.run(check=True, trace=True, on_output=printing.show), simulation.listing())
            return simulation.second_look(every_time=True).added_to(trace)

    def _holder(self, address: int, size: int) -> Allocation:
        found = self.space.find(address)
        if found is None or address + size > found.address + found.data.size:
            raise ArgumentError(f"The {size:,} bytes at {address:#x} are not within any allocation of the simulator.")
        return found

    def _bytes(self, place: int | np.ndarray, size: int) -> np.ndarray:
        if isinstance(place, np.ndarray):
            return place.reshape(-1).view(np.uint8)[:size]
        holder = self._holder(place, size)
        return holder.data[place - holder.address :][:size]

    def _prepare(self, call: Call) -> "Simulation":
        module = call.state.loaded(call.program, self)
        arch, needs = module.resources(call.compiled.entry)
        check_fit(call, needs.shared_bytes or 0, arch)
        if module.image.program(call.compiled.entry).syncs_grid:
            check_residency(call, needs.shared_bytes or 0, self.card)
        return Simulation(call, self)


SIMULATOR = SimulatedDevice(PROCESS_SPACE)


class Simulation:
    """A call, as the simulator takes it, with device arrays copied to the host.

    If `lazy`, all arrays are copied, a piece at a time as the kernel touches them, and nothing can be committed.
    After a fault on the GPU its arrays are lost, and are taken to be full of the byte `stand_in`.
    """

    def __init__(
        self, call: Call, device: SimulatedDevice = SIMULATOR, lazy: bool = False, stand_in: int | None = None
    ) -> None:
        self.call = call
        self.module = call.state.loaded(call.program, device)
        self.fetched_bytes = 0
        self.most_fetched_bytes = math.inf  # past this, a run raises MemoryError
        self._lazy, self._stand_in = lazy, stand_in
        for reference in call.packed.references:
            if reference.tensor_map:
                call.packed.fill(reference, reference.tensor_map.descriptor.encode())
        self._data = self._host_arrays()

    def run(self, image: Image | None = None, **options: Any) -> Outcome:
        """The simulator's outcome. `options` are fields of a Job, which override the call's own."""
        from ..simulator.machine import run  # it loads LLVM, which a launch on a GPU may never need

        call, cap = self.call, self.call.settings.max_instructions
        options = {"blocks": call.blocks, "max_instructions": cap, "progress": call.progress} | options
        references = call.packed.references
        pointers = [
            Pointer(each.parameter, each.offset, index, each.view.displacement, each.inside)
            for index, each in enumerate(references)
        ]
        buffers = [
            Buffer(each.name, data, misalignment, each.const, self._fetcher(each, data))
            for each, (data, misalignment) in zip(references, self._data)
        ]
        parameters = [bytes(parameter) for parameter in call.packed.parameters]
        grid, block, shared_bytes, cluster = call.geometry
        job = Job(call.compiled.entry, grid, block, shared_bytes, parameters, pointers, buffers, cluster, **options)
        return run(image or self.module.image, job)

    def second_look(self, every_time: bool = False) -> Look:
        """Before the launch changes its arrays. Unless `every_time`, a shape that showed nothing is passed over."""
        call, looks = self.call, self.module.second_looks
        if (key := (call.name, call.compiled.entry)) not in looks:
            looks[key] = SecondLook(self.module.image, self.listing(), call.compiled)
        shape = None if every_time else (call.geometry, *(view.shape for view in call.packed.views))
        return looks[key].look(self.run, call.blocks or range(math.prod(call.geometry.grid)), call.aliased, shape)

    def commit(self, outcome: Outcome, journal: Journal | None = None) -> None:
        """Write the results to the user's arrays."""
        outcome.commit(journal)
        for reference, (data, _) in zip(self.call.packed.references, self._data):
            if reference.view.host is None and not reference.const:
                store = partial(transfers.store, reference.view, data, self.call.stream)
                self.call.undo.append(store)  # by then the journal has restored `data`
                store()

    def listing(self) -> Listing:
        call, listings = self.call, self.module.listings
        if (key := (call.name, call.compiled.entry)) not in listings:
            variables = {symbol: _declared(variable) for symbol, variable in call.program.variables.items()}
            local_arrays = [_declared(variable) for variable in call.compiled.local_arrays]
            source_name, headers = call.program.source_name, named_headers(call.program.headers)
            listings[key] = Listing(
                call.name, call.state.source, variables, local_arrays, source_name, headers, call.program
            )
        return listings[key]

    def _host_arrays(self) -> Sequence[tuple[np.ndarray, int]]:
        """The data and misalignment of each reference. Views of one array that are copied share one mirror."""
        references, views = self.call.packed.references, self.call.packed.views
        found = {place: (view.host, view.misalignment) for place, view in enumerate(views) if view.host is not None}
        for on_host in [True] * self._lazy + [False] * (len(found) < len(views)):
            for stretch in stretches(views, on_host):
                if references[stretch.members[0]].table:
                    continue
                mirror = np.empty(stretch.stop - stretch.start, np.uint8)
                for member in stretch.members:
                    view = views[member]
                    start = view.address - stretch.start
                    data = mirror[start : start + view.nbytes].view(view.dtype).reshape(view.shape)
                    if not self._lazy:
                        self._fetch(view, data, 0, view.nbytes)
                    found[member] = data, (stretch.misalignment + start) % ALIGNMENT
        return [found[position] for position in range(len(views))]

    def _fetcher(self, reference: Reference, data: np.ndarray) -> Callable[[int, int], None] | None:
        """A table is never copied: it is the launch's own, and has addresses written into it."""
        return partial(self._fetch, reference.view, data) if self._lazy and not reference.table else None

    def _fetch(self, view: ArrayView, data: np.ndarray, start: int, stop: int) -> None:
        stop = min(stop, view.nbytes)
        if view.host is None and self._stand_in is not None:
            data.reshape(-1).view(np.uint8)[start:stop] = self._stand_in
        else:
            transfers.load(view, data, start, stop, self.call.stream)
        self.fetched_bytes += stop - start
        if self.fetched_bytes > self.most_fetched_bytes:
            raise MemoryError


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise LaunchError("There is too little memory to simulate this launch. Use smaller arrays.") from None


def _report(simulation: Simulation, outcome: Outcome, look: Look) -> None:
    """Raises unless the launch ran to its end."""
    call, chosen = simulation.call, simulation.call.settings
    listing = simulation.listing()
    if chosen.collectors:
        recorded = look.added_to(Trace(outcome, listing))
        for traces in chosen.collectors:
            traces.append(recorded)
    findings = [each for each in explain(outcome, listing) if chosen.check or each.kind in FATAL_KINDS]
    if outcome.status == "budget" and not any(each.kind in FATAL_KINDS for each in findings):
        raise LaunchError(
            f"{call.name} was stopped at the cap of {chosen.max_instructions:,} warp instructions. Look for a loop "
            "that never ends, or raise the cap with wb.use(max_instructions=...)."
        )
    call.report(findings, erased=look.findings if chosen.check else ())
    if outcome.status != "finished":
        raise KernelError(f"{call.name} stopped before its end.", findings)
    for note in advise(outcome, listing) if chosen.check else ():
        call.state.say_once(note)


def _declared(variable: Variable) -> Declared:
    return Declared(variable.name, variable.shape, variable.itemsize, variable.dtype)
