"""A look for the mistakes that the optimiser erases, by running some blocks of a launch again. Nothing is committed."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from ..analysis.findings.aliasing import find_aliasing
from ..analysis.findings.diagnosis import explain
from ..analysis.findings.erased import erased_findings, may_show_more, merged
from ..analysis.findings.listing import Declared, Listing, named_headers
from ..analysis.phrases import counted
from ..analysis.trace import Trace
from ..compiler import CompiledKernel
from ..compiler.debug_build import Local
from ..compiler.mangling import unmangled
from ..compiler.source.declarations import UNSET_HEADER
from ..errors import Finding, Unsupported, WorkbenchError
from ..simulator.events import Event
from ..simulator.image import Image, OtherBuild
from ..simulator.outcome import Outcome
from ..simulator.taints import Slot, with_taints

# In warp instructions: for the first and the last block, and for all of a kernel's launches.
BUDGET_FOR_ENDS, BUDGET_FOR_LAUNCHES = 4_000_000, 20_000_000
BUDGET_FOR_OTHERS = {"trace": 1_000_000, "launch": 100_000}  # for the blocks between
_COST_OF_STARTING = 25_000
_SUBJECT = "Unset variables, and other mistakes that the optimiser erases,"
_START = "the start of the first block"


@dataclass
class Look:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spent: int = _COST_OF_STARTING
    budget_for_others: int = 0

    @classmethod
    def not_taken(cls, reason: str) -> "Look":
        return cls(notes=[f"{_SUBJECT} were not looked for: {reason}."])

    def added_to(self, trace: Trace) -> Trace:
        trace.findings, trace.notes = merged(trace.findings, self.findings), trace.notes + self.notes
        return trace


Run = Callable[..., Outcome]  # a call's `Simulation.run`


class SecondLook:
    """For one kernel. It keeps the -G build, and the shapes of launch that showed nothing."""

    def __init__(self, optimised: Image, listing: Listing, compiled: CompiledKernel) -> None:
        self._optimised, self._listing, self._compiled = optimised, listing, compiled
        self._remaining, self._cleared = BUDGET_FOR_LAUNCHES, set[Hashable]()

    def look(self, run: Run, blocks: Sequence[int], aliased: frozenset[str], shape: Hashable = None) -> Look:
        """`aliased` names `__restrict__` parameters that overlap others. Only a launch gives its `shape`."""
        look = Look(budget_for_others=BUDGET_FOR_OTHERS["launch" if shape else "trace"])
        if shape and (self._remaining <= 0 or (shape, aliased) in self._cleared):
            return look
        try:
            if aliased:
                outcome = _sample(partial(run, trace=True), blocks, look)
                events = list[Event](find_aliasing(outcome, self._compiled.parameters, aliased))
                look.findings += explain(replace(outcome, events=events), self._listing)
            if self._has_more_to_show:
                self._look_unoptimised(run, blocks, look)
        except (WorkbenchError, MemoryError) as error:
            look.notes += Look.not_taken(str(error).rstrip(".") or "memory ran out").notes
        if shape and not look.findings:
            self._remaining -= look.spent
            self._cleared.add((shape, aliased))
        return look

    def _look_unoptimised(self, run: Run, blocks: Sequence[int], look: Look) -> None:
        image, listing = self._unoptimised
        image.copy_constants()
        outcome = _sample(partial(run, image=image), blocks, look)
        if outcome.status == "faulted":  # a trace is slower, but carries on to what a bad access would hide
            outcome = _sample(partial(run, image=image, trace=True), blocks, look)
        look.findings += erased_findings(outcome, listing, self._kept)
        if outcome.blocks_finished < len(blocks) and outcome.status != "faulted":
            done = f"{outcome.blocks_finished:,} of {counted(len(blocks), 'block')}"
            look.notes.append(f"{_SUBJECT} were looked for only in {done if outcome.blocks_finished else _START}.")

    @cached_property
    def _kept(self) -> set[str]:
        return {symbol.partition("#")[0] for symbol in self._optimised.module.shared_variables}

    @cached_property
    def _has_more_to_show(self) -> bool:
        """The source is asked first, which may save the compile."""
        if not self._compiled.program.may_erase_mistakes:
            return False
        return may_show_more(self._unoptimised[0].program(self._compiled.entry), self._kept)

    @cached_property
    def _unoptimised(self) -> tuple[OtherBuild, Listing]:
        build, entry = self._compiled.program.marked_debug_build, self._compiled.entry
        if entry not in build.module.entries:
            raise Unsupported("the -G build lacks this kernel")
        own: dict[str, Local] = {}
        slots: dict[str, list[Slot]] = {}
        for function, bodies in build.bodies.items():
            stored = {v.depot[1]: v for body in bodies for v in body.variables if v.depot and v.type.size}
            slots[function] = [Slot(at, each.type.size, f"{function}+{at}") for at, each in stored.items()]
            own |= {slot.symbol: each for slot, each in zip(slots[function], stored.values())}
        module = with_taints(build.module, entry, slots, UNSET_HEADER)
        image = OtherBuild(module, build.source_name, self._optimised.space, self._optimised.named_variables())
        shared = module.shared_variables.items()
        scalars = {symbol: Declared(unmangled(symbol), (), each.size) for symbol, each in shared if not each.is_array}
        return image, replace(
            self._listing, variables={**scalars, **self._listing.variables}, locals=own,
            source_name=build.source_name, headers=named_headers(build.headers),
        )  # fmt: skip


def _sample(run: Run, blocks: Sequence[int], look: Look) -> Outcome:
    """Run the first and the last block, and then as many from each end as the budget allows, if that is more."""

    def run_ends(count: int, budget: int) -> Outcome:
        chosen = blocks if len(blocks) <= 2 * count else [*blocks[:count], *blocks[-count:]]
        outcome = run(check=True, blocks=chosen, max_instructions=budget, progress=None)
        look.spent += outcome.warp_instructions
        return outcome

    outcome = run_ends(1, BUDGET_FOR_ENDS)
    affordable = look.budget_for_others // (outcome.warp_instructions + 100)
    if outcome.status == "finished" and affordable > 1 and len(blocks) > 2:
        with suppress(MemoryError):  # a rehearsal may copy only so much from the GPU
            return run_ends(affordable, 2 * look.budget_for_others)
    return outcome
