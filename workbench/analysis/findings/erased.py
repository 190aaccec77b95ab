"""What a run of the -G build adds to the findings: the mistakes that the optimiser erases."""

from collections.abc import Sequence
from dataclasses import replace

from ...c_types import leaves, shape_of
from ...compiler.source.declarations import LARGEST_SCALAR
from ...errors import Finding
from ...simulator import events as ev
from ...simulator.core.codes import Flag, OpKind, Space
from ...simulator.decoded import DecodedKernel
from ...simulator.memory.addresses import Place
from ...simulator.outcome import Outcome
from .diagnosis import explain
from .listing import Listing
from .naming import Names

_HIDDEN = "\n  This shows in an unoptimised build. The optimiser may hide it, or make anything of it."


def may_show_more(unoptimised: DecodedKernel, optimised_shared: set[str]) -> bool:
    """False if no event of this build would be trusted: it checks no value, and shares only arrays that were kept."""
    return (unoptimised.code["kind"] == OpKind.CHECK).any() or any(
        place.size <= LARGEST_SCALAR or _was_erased(place, optimised_shared) for place in unoptimised.shared
    )


def _was_erased(place: Place, optimised_shared: set[str]) -> bool:
    return place.name.partition("#")[0] not in optimised_shared


def erased_findings(outcome: Outcome, listing: Listing, optimised_shared: set[str]) -> list[Finding]:
    """`optimised_shared` names the shared variables that the optimiser kept."""
    names = Names(outcome, listing)
    kept = [event for event in outcome.events if _is_trusted(names, event, optimised_shared)]
    findings = explain(replace(outcome, events=kept), listing)
    return [replace(f, message=f.message + _HIDDEN * (f.kind in ("race", "out-of-bounds"))) for f in findings]


def _is_trusted(names: Names, event: ev.Event, optimised_shared: set[str]) -> bool:
    """Unoptimised code makes loads that it never uses, and hides the idioms that the race checker excuses."""
    outcome, own_variables = names.outcome, names.listing.locals
    if isinstance(event, ev.UnsetUse):
        place = outcome.memory.places[event.source_tag]
        if place.name not in own_variables:
            return place.space == Space.GLOBAL
        return not any(field.bits for field in leaves(shape_of(own_variables[place.name].type)[1]))
    if (array := names.array(event.tag)) is None:
        return isinstance(event, ev.DivisionByZero)
    if isinstance(event, ev.OutOfBounds):
        return array.place.name in own_variables
    if not isinstance(event, ev.Race | ev.UnsetRead) or array.place.space != Space.SHARED:
        return False
    pcs = [event.pc, event.other_pc] if isinstance(event, ev.Race) else [event.pc]
    is_plain = not (outcome.program.code["flags"][pcs] & (Flag.ATOMIC | Flag.VOLATILE)).any()
    is_scalar = array.length == 1 and array.itemsize <= (
        LARGEST_SCALAR if isinstance(event, ev.Race) else 8
    )  # no padding
    return (
        is_plain and all(map(names.source.inlined, pcs)) and (is_scalar or _was_erased(array.place, optimised_shared))
    )


def merged(findings: Sequence[Finding], erased: Sequence[Finding]) -> list[Finding]:
    """Add those that the optimised code has not shown already, and that do not follow from a broken barrier there."""

    def is_same(one: Finding, other: Finding) -> bool:
        if one.kind in ("race", "uninitialized") and "(shared memory" in one.message:
            return other.kind == "barrier-divergence" or other.array == one.array
        return one.kind == other.kind and (one.lines == other.lines or not set(one.lines).isdisjoint(other.lines))

    return [*findings, *(each for each in erased if not any(is_same(each, other) for other in findings))]
