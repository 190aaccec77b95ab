"""`Profile`: the estimate, its causes, and their wording."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from ...analysis.phrases import counted, listed
from ...api import settings
from ...api.kernel import Launch
from ...compiler.sass import assembled
from ...devices.call import Call
from ...devices.choice import device_for
from ...devices.occupancy import check_fit
from ...devices.simulated import SIMULATOR
from ...devices.state import ONE_AT_A_TIME
from ...display import Displayable
from ...errors import LaunchError
from ..timing import Timing, rounded, table, time_staged
from . import model
from .causes import Cause, causes_of
from .rates import DEFAULT, Rates, known, rates_of
from .sampling import Sample
from .workload import Workload, workload_of

_NEAR = 0.6  # of the estimate: a limit that takes this much of it is the one to name
_WORTH_SHOWING = 0.02
_OPERATIONS_IN_A_SLOT = {"tensor cores": 4096, "warp groups": 4096, "FP16": 128, "integer": 32}
_MEANINGS = {
    model.DRAM: "it moves its bytes to and from DRAM about as fast as the GPU can",
    model.L2: "it moves data between L2 and the multiprocessors about as fast as the GPU can",
    model.L1: "its loads, stores and shuffles keep L1 and shared memory busy",
    model.ISSUE: "the schedulers issue an instruction on nearly every cycle, so only fewer instructions would help",
    model.ATOMICS: "L2 does its atomic updates about as fast as it can",
    model.LATENCY: "its warps mostly wait for their last results, so more independent work in each thread would help",
    model.BLOCK_STARTS: "its blocks are so short that starting them takes most of the time; give each thread more work",
    model.LAUNCH: "starting it takes longer than its work; to judge the kernel, profile it at full size",
}


class Roofline(NamedTuple):
    operations: float  # of the launch
    dram_bytes: float
    pipe: str  # that does most of them
    most_operations: float  # in a second
    most_bytes: float


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Displayable):
    """A launch's estimated time on a GPU, and why. Add profiles together to see them side by side."""

    label: str
    gpu: str
    estimated_ms: float
    causes: list[Cause]  # the largest saving first
    limits: dict[str, float]  # the milliseconds that each would take alone, the longest first
    by_line: dict[int, float]  # the estimate, without the launch's own overhead, shared among the source's lines
    notes: list[str]
    measured: Timing | None = None  # on the GPU in use, if there is one
    _source: Sequence[str] = field(default=(), kw_only=True)
    _roofline: Roofline | None = field(default=None, kw_only=True)
    _basis: str = field(default="", kw_only=True)

    _view = "profiles:one"

    @property
    def limit(self) -> str:
        return next(iter(self.limits))

    def __add__(self, other: "Profile | Profiles") -> "Profiles":
        return Profiles([self]) + other

    def __repr__(self) -> str:
        limits = table([[name, f"{rounded(ms)} ms"] for name, ms in self._shown_limits.items()])
        findings = [each.message for each in self.causes] or [self._verdict]
        parts = [self._heading, *findings, "\n".join(["Estimated time for each limit alone:", *limits])]
        return "\n\n".join([*map(_wrapped, parts), _wrapped("\n".join([*self.notes, self._basis]))])

    @property
    def _name(self) -> str:
        return self.label.partition("[")[0]

    @property
    def _times(self) -> str:
        measured = (
            f"; measured {rounded(self.measured.median_ms)} ms on the {self.measured.device}" if self.measured else ""
        )
        return f"an estimated {rounded(self.estimated_ms)} ms on the {self.gpu}{measured}"

    @property
    def _heading(self) -> str:
        return f"{self.label}: {self._times}"

    @property
    def _shown_limits(self) -> dict[str, float]:
        return {name: ms for name, ms in self.limits.items() if ms > _WORTH_SHOWING * self.estimated_ms}

    @property
    def _is_mostly_overhead(self) -> bool:
        return 2 * self.limits[model.LAUNCH] > self.estimated_ms

    @property
    def _verdict(self) -> str:
        share = self.limits[self.limit] / self.estimated_ms
        if share < _NEAR and not self._is_mostly_overhead:
            first, second = list(self.limits)[:2]
            return f"No one fault stands out. Several limits share the time, above all {first} and {second}."
        meaning = _MEANINGS.get(self.limit, "its arithmetic keeps those units busy")
        return f"Limited by {self.limit} ({share:.0%} of the estimate): {meaning}."


class Profiles(Displayable):
    """Several profiles, side by side, reached by position."""

    _view = "profiles:several"

    def __init__(self, profiles: Iterable[Profile]) -> None:
        self._profiles = list(profiles)

    def __getitem__(self, position: int) -> Profile:
        return self._profiles[position]

    def __iter__(self) -> Iterator[Profile]:
        return iter(self._profiles)

    def __len__(self) -> int:
        return len(self._profiles)

    def __add__(self, other: "Profile | Profiles") -> "Profiles":
        if not isinstance(other, Profile | Profiles):
            return NotImplemented
        return Profiles([*self, *(other if isinstance(other, Profiles) else [other])])

    def __repr__(self) -> str:
        return "\n\n".join([self._heading, *map(repr, self)])

    @property
    def _told_apart(self) -> list[Profile]:
        """With numbers in their labels, if a kernel comes twice."""
        if len({each._name for each in self}) == len(self):
            return self._profiles
        return [replace(each, label=f"({number}) {each.label}") for number, each in enumerate(self, 1)]

    @property
    def _heading(self) -> str:
        first, last = self._told_apart[0], self._told_apart[-1]
        ratio = first.estimated_ms / last.estimated_ms
        speed = f"{max(ratio, 1 / ratio):,.1f} times as {'fast' if ratio >= 1 else 'slow'} as"
        return f"By the estimates, {last.label} is {'about as fast as' if 0.9 < ratio < 1.1 else speed} {first.label}"


def _wrapped(text: str) -> str:
    def fill(row: str) -> str:
        return row if " | " in row else textwrap.fill(row, 116, subsequent_indent="  " * row.startswith(" "))

    return "\n".join(map(fill, text.split("\n")))


def profile(
    launch: Launch, args: Sequence[Any], by_name: Mapping[str, Any], gpu: str | PathLike[str] | None
) -> Profile:
    card = settings.active_gpu()
    own = next((name for name in known() if card and name in card.name.split()), DEFAULT)
    rates = rates_of(own if gpu is None else gpu)
    call = launch._whole_call(args, by_name)
    result = estimate_call(call, rates)
    if card is None or device_for(call) is SIMULATOR:
        return result
    return replace(result, measured=time_staged(result.label, launch._stage(*args, **by_name)))


def estimate_call(call: Call, rates: Rates) -> Profile:
    label, blocks = f"{call.name}{call.geometry}", prod(call.geometry.grid)
    if not blocks:
        raise LaunchError(f"{label} runs nothing, so there is nothing to profile.")
    kernel = assembled(call.compiled)
    check_fit(replace(call, compiled=kernel), kernel.resources.shared_bytes or 0, rates.arch)
    with ONE_AT_A_TIME:
        sample = Sample(call)
    work = workload_of(sample, kernel, rates)
    found, source = model.estimate(work, rates), call.state.source.split("\n")
    limits = {
        name: rates.milliseconds(found.limits[name])
        for name in sorted(found.limits, key=lambda name: -found.limits[name])
    }
    waves, warps = counted(found.waves, "wave"), counted(found.resident * work.warps, "warp")
    basis = f"From {len(sample.blocks):,} of {counted(blocks, 'block')}. "
    basis += f"They run in {waves}, with {warps} on a multiprocessor."
    causes = causes_of(work, rates, source)
    notes = [*_doubts(sample, rates), *_cheap_doubles(work, rates, causes)]
    return Profile(
        label, rates.name, rates.milliseconds(found.cycles), causes, limits,
        {line: rates.milliseconds(cycles) for line, cycles in enumerate(found.by_line) if line and cycles > 0},
        notes, _source=source, _roofline=_roofline(work, rates), _basis=basis,
    )  # fmt: skip


def _doubts(sample: Sample, rates: Rates) -> Iterator[str]:
    if sample.was_stopped:
        yield "A block was too long to simulate to its end, so the real time is longer than this estimate."
    if sample.waited_for_others:
        yield "Blocks wait for one another here, and the estimate leaves that wait out, with all that follows it."
    if sample.took_others_work:
        yield (
            "Blocks seem to draw their work from a common counter. They are simulated one at a time, so each "
            "took all of it, and this estimate may be far off."
        )
    if (arch := sample.call.program.arch).rstrip("af") != rates.arch:
        yield f"The machine code is for {arch}, and the {rates.name}'s ({rates.arch}) would differ a little."


def _cheap_doubles(work: Workload, rates: Rates, causes: Sequence[Cause]) -> Iterator[str]:
    """Doubles among floats that are no cause on this GPU may well be one on the reader's."""
    lines = sorted({*work.lines[work.converts_doubles].tolist()} - {0})
    is_fast = rates.pipes["FP64"] < 4 * rates.pipes["FP32"]
    if lines and is_fast and all(each.kind != "double-precision" for each in causes):
        yield (
            f"Floats meet doubles on line{'s' * (len(lines) > 1)} {listed(lines)}, perhaps through a literal such as "
            "0.5 for 0.5f. That costs little here, but a T4 or a GeForce takes 32 or 64 times as long over a double."
        )


def _roofline(work: Workload, rates: Rates) -> Roofline | None:
    """Of floating-point operations, or if there are none of integer ones."""
    pipes = np.where(work.pipes == "integer multiply", "integer", work.pipes)
    each = work.flops if work.runs @ work.flops else 32 * (pipes == "integer")
    operations = work.runs * work.lanes * each * work.blocks
    dram_bytes = sum(access.dram_bytes for access in work.accesses) * work.blocks
    if not (operations.any() and dram_bytes):
        return None
    pipe = max(rates.pipes, key=lambda pipe: operations[pipes == pipe].sum())
    cycles = rates.multiprocessors * rates.clock_khz * 1e3
    peak = _OPERATIONS_IN_A_SLOT.get(pipe, 64) * cycles / rates.pipes[pipe]
    return Roofline(float(operations.sum()), dram_bytes, model.SHOWN_AS.get(pipe, pipe), peak, cycles / rates.dram_byte)
