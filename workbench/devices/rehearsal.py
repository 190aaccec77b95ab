"""Trying a GPU launch in the simulator first, since one bad address on the GPU costs the notebook its state.

The rule above all others: a rehearsal never refuses a correct kernel. When in doubt, the launch goes ahead.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from math import prod

from ..analysis.findings.diagnosis import advise, explain
from ..arguments.geometry import WARP
from ..arguments.packing import Packed
from ..errors import FATAL_KINDS, Finding
from ..simulator.decoded import GRID_WORKSPACE
from ..simulator.events import BadAccess
from ..simulator.outcome import Outcome
from . import printing
from .call import Call
from .cuda import host_copies
from .cuda.loaded import names_used
from .simulated import Simulation
from .state import COST_OF_STARTING, REHEARSAL_BUDGET, Ledger

_REPLAY_BUDGET = 20 * REHEARSAL_BUDGET
_COST_OF_A_WARP = 10  # in warp instructions' worth of time
_BYTES_PER_INSTRUCTION = 50
_BYTES_FOR_SECOND_LOOK = 8 << 20
_CERTAIN_IN_PART = {"out-of-bounds", "misaligned", "tensor-map"}
_CLOSING = "\n\nThis was found by a rehearsal in the simulator; nothing ran on the GPU."


def rehearse(call: Call, stream: int | None) -> bool:
    """Raise or warn as a simulated launch would. Returns whether launches like this one may now skip this step."""
    always = call.settings.check == "always"
    ledger = Ledger() if always else call.ledger
    sizes = tuple((view.shape, view.misalignment, view.displacement) for view in call.packed.views)
    fingerprint = (call.geometry, sizes, _references(call), call.aliased, b"".join(call.packed.parameters))
    if ledger.is_spent or fingerprint in ledger.cleared:
        return True
    # Each takes at most half of what is left, so that one large launch leaves something for the next.
    attempt = _Attempt(call, stream, REHEARSAL_BUDGET if always else ledger.remaining // 2)
    findings = attempt.findings()
    if any(finding.kind in FATAL_KINDS for finding in findings):
        printing.show(attempt.output)  # the GPU will not get to print it
    else:
        ledger.remaining -= attempt.spent  # refusals are free, or trying again would in the end get through
    call.report(findings, _CLOSING, attempt.erased)
    is_cleared = not (findings or attempt.erased or attempt.follows_kept_pointer)
    if is_cleared:
        ledger.cleared.add(fingerprint)
    return is_cleared and not always


def replayer(call: Call) -> Callable[[], Sequence[Finding]]:
    """A function that looks for the cause of a fault on the GPU. It keeps no kernel and no device array alive."""
    if any(each.tensor_map and each.view.host is None for each in call.packed.references):
        return tuple
    name, geometry, state, compiled = call.name, call.geometry, weakref.ref(call.state), weakref.ref(call.compiled)
    references = [
        each if each.view.host is not None else replace(each, view=replace(each.view, source=None))
        for each in call.packed.references
    ]
    packed = Packed(call.packed.parameters, references)

    def replay() -> Sequence[Finding]:
        if (its_state := state()) is None or (its_kernel := compiled()) is None:
            return ()
        again = Call(name, its_state, its_kernel, geometry, packed)
        findings = _Attempt(again, None, _REPLAY_BUDGET, stand_in=0).findings()
        if not findings or all(view.host is not None for view in packed.views):
            return findings
        # The fault took the device arrays with it. A finding holds if it does not depend on what was in them.
        return findings if findings == _Attempt(again, None, _REPLAY_BUDGET, stand_in=1).findings() else ()

    return replay


def _references(call: Call) -> Hashable:
    """Which pointers are null, what the tables hold, and which boxes the tensor maps have."""
    return tuple(
        (each.name, each.table and each.table.packed, each.tensor_map and each.tensor_map.descriptor)
        for each in call.packed.references
    )


class _Attempt:
    def __init__(self, call: Call, stream: int | None, allowance: int, stand_in: int | None = None) -> None:
        self._call, self._allowance, self._stand_in = replace(call, stream=stream, progress=None), allowance, stand_in
        self._is_replay = stand_in is not None
        program = call.program
        self._names = names_used(program.syntax, call.compiled.entry)
        self._variables = self._names & program.variables.keys()
        self._writable_variables = {name for name in self._variables if program.variables[name].space == "global"}
        self.spent, self.output = COST_OF_STARTING, ""
        self.erased: Sequence[Finding] = ()  # by the optimiser
        self.follows_kept_pointer = False  # into a host array, which the next such launch may not be given

    def findings(self) -> Sequence[Finding]:
        try:
            simulation = Simulation(self._call, lazy=True, stand_in=self._stand_in)
            if not self._copy_variables(simulation):
                return []
            findings = self._search(simulation)
            if not self._is_replay and not any(each.kind in FATAL_KINDS for each in findings):
                simulation.most_fetched_bytes = simulation.fetched_bytes + _BYTES_FOR_SECOND_LOOK
                self.erased = simulation.second_look(every_time=self._call.settings.check == "always").findings
            return findings
        except Exception:  # an unsupported instruction, a size past the simulator's limits, or a failure of its own
            return []

    def _copy_variables(self, simulation: Simulation) -> bool:
        """Whether the simulator can be given the GPU's values, and in the time allowed."""
        sizes = simulation.module.movable
        symbols = self._variables & sizes.keys()
        cost = sum(sizes[symbol] for symbol in symbols) // _BYTES_PER_INSTRUCTION
        if cost > self._allowance or not (self._writable_variables <= symbols or self._is_replay):
            return False
        self.spent += cost
        self._call.state.variables.copy_to(simulation.module, symbols, self._call.stream)
        return True

    def _search(self, simulation: Simulation) -> Sequence[Finding]:
        blocks = prod(self._call.geometry.grid)
        from_ends: Sequence[Finding] = []
        if blocks > 2 and GRID_WORKSPACE not in self._names:
            outcome, from_ends = self._run(simulation, (0, blocks - 1))
            if outcome is None or outcome.status == "budget":
                return from_ends
            warps = -(-prod(self._call.geometry.block) // WARP)
            whole_cost = blocks * (outcome.warp_instructions // len(outcome.job.blocks or ()) + warps * _COST_OF_A_WARP)
            if self.spent + whole_cost > self._allowance and not self._is_replay:
                return from_ends
        outcome, findings = self._run(simulation, None)
        is_settled = (outcome and outcome.status == "finished") or any(each.kind in FATAL_KINDS for each in findings)
        return findings if is_settled else from_ends or findings

    def _run(self, simulation: Simulation, blocks: Sequence[int] | None) -> tuple[Outcome | None, Sequence[Finding]]:
        """Run some blocks or all, and keep only the findings that hold on the GPU too."""
        fetched, cap = simulation.fetched_bytes, max(self._allowance - self.spent, COST_OF_STARTING)
        simulation.most_fetched_bytes = fetched + cap * _BYTES_PER_INSTRUCTION
        try:
            outcome = simulation.run(check=not self._is_replay, blocks=blocks, max_instructions=cap)
        except MemoryError:
            self.spent += cap
            return None, []
        self.spent += outcome.warp_instructions + (simulation.fetched_bytes - fetched) // _BYTES_PER_INSTRUCTION
        if outcome.saw_unknown_pointer and blocks is None and (stale := self._stale_pointer(outcome, simulation)):
            return outcome, [stale]
        if (outcome.saw_unknown_pointer or outcome.gpu_may_differ) and not self._is_replay:
            return outcome, []
        listing = simulation.listing()
        findings = explain(outcome, listing)
        fatal = {finding.kind for finding in findings} & FATAL_KINDS
        if not fatal:
            for note in advise(outcome, listing):
                self._call.state.say_once(note)
            return outcome, findings
        if blocks is not None:
            holds = outcome.fault_is_certain and bool(fatal & _CERTAIN_IN_PART)
        else:
            # A larger GPU holds more blocks at once than the simulator does.
            could_end = outcome.starved or (outcome.polled_global and self._others_could_write())
            holds = not (fatal == {"deadlock"} and could_end)
        # A GPU's heap may have been made larger than the simulator's.
        if not holds or ("malloc" in self._names and not self._is_replay):
            return outcome, []
        self.output = outcome.output
        return outcome, findings

    def _stale_pointer(self, outcome: Outcome, simulation: Simulation) -> Finding | None:
        """An address that the simulator does not know may be that of a host array in an earlier launch."""
        event = next(each for each in outcome.events if isinstance(each, BadAccess))
        self.follows_kept_pointer = host_copies.holds(event.address)
        if (name := host_copies.absent_array(event.address, self._call.packed.views)) is None:
            return None
        finding = next(each for each in explain(outcome, simulation.listing()) if each.kind == "out-of-bounds")
        heading, *rest = finding.message.splitlines()
        lines = [
            f"Stale pointer to {name}, {heading.rpartition(', ')[2]}",
            *(line for line in rest if " | " in line),
            f"  The pointer is from an earlier launch, and this launch was not given {name}.",
            "  Such a pointer works only in launches that are passed the same array. Pass it again, or keep an index.",
        ]
        return replace(finding, message="\n".join(lines))

    def _others_could_write(self) -> bool:
        """Whether work on another stream could end a spin: it can reach device arrays and device variables."""
        return bool(self._writable_variables) or any(view.host is None for view in self._call.packed.views)
