"""Why a launch is slow. Each fault is mended in the workload, and the model says what that would save."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...analysis.phrases import counted, listed
from ...devices.facts import limits_of
from ...devices.occupancy import occupancy
from ...simulator.core.codes import Access as Kind
from ...simulator.core.codes import Space
from .accesses import AMOUNTS, Access
from .model import estimate
from .rates import Rates
from .requests import LINE, SECTOR
from .workload import Workload

WORTH_MENDING = 0.25  # of the estimate: a smaller saving is within the model's error
_MOST_LINES = 4
_DOUBLE_LENGTH = 2.5  # instructions in double for each in float: the median of 1/x, sqrt, exp, log, sin, tanh and pow
_VERBS = {Kind.READ: "load from", Kind.WRITE: "store to", Kind.ATOMIC: "atomic on"}


@dataclass(frozen=True)
class Cause:
    kind: str
    lines: tuple[int, ...]
    message: str
    saving_ms: float  # estimated, if this alone were mended

    def __str__(self) -> str:
        return self.message


class Mend(NamedTuple):
    work: Workload
    title: str
    lines: Sequence[int]  # none for a fault of the launch, which shows in the slowest lines
    figures: str
    fix: str


def causes_of(work: Workload, rates: Rates, source: Sequence[str]) -> list[Cause]:
    before, causes = estimate(work, rates), []
    whole, slow_lines = before.cycles, _main_lines(enumerate(before.by_line[1:], 1))[:2]
    for kind, mend in _MENDS.items():
        # Reading an element once is the step after reading it well, so it gets credit only for what is then left.
        first = _uncoalesced(work, rates) if kind == "no-reuse" else None
        if not (found := mend(first.work if first else work, rates)):
            continue
        saving = (estimate(first.work, rates).cycles if first else whole) - estimate(found.work, rates).cycles
        if saving >= WORTH_MENDING * whole:
            lines = tuple(sorted(line for line in found.lines or slow_lines if 0 < line <= len(source)))
            where = f", line{'s' * (len(lines) > 1)} {listed(lines)}" if lines else ""
            rows = [
                f"{found.title}{where}: mending it alone could save about {min(saving / whole, 0.99):.0%} of the time",
                *(f"  {line} | {source[line - 1].strip()}" for line in lines),
                f"  {found.figures}",
                f"  {found.fix}",
            ]
            causes.append(Cause(kind, lines, "\n".join(rows), rates.milliseconds(saving)))
    return sorted(causes, key=lambda cause: -cause.saving_ms)


def _main_lines(costs: Iterable[tuple[int, float]]) -> list[int]:
    """The few lines that have most of a cost."""
    totals: dict[int, float] = defaultdict(float)
    for line, cost in costs:
        totals[int(line)] += cost
    ranked = sorted(totals, key=lambda line: -totals[line])[:_MOST_LINES]
    return [line for line in ranked if totals[line] > 0.15 * totals[ranked[0]]]


def _with(work: Workload, faulty: Sequence[Access], mend: Callable[[Access], Access]) -> Workload:
    chosen = set(map(id, faulty))
    return replace(work, accesses=[mend(each) if id(each) in chosen else each for each in work.accesses])


def _scaled(access: Access, factor: float, names: Iterable[str] = AMOUNTS) -> Access:
    return replace(access, **{name: getattr(access, name) * factor for name in names})


def _apart(access: Access) -> str:
    return (
        f"neighbouring lanes are {access.stride:,} bytes apart"
        if access.stride
        else "the lanes' addresses are scattered"
    )


def _uncoalesced(work: Workload, rates: Rates) -> Mend | None:
    def waste(each: Access) -> float:
        """A request that starts off a boundary, or has few lanes, is not at fault."""
        return max(
            each.sectors - 1.5 * each.ideal_sectors - 2 * each.requests,
            each.wavefronts - 2 * each.ideal_wavefronts - each.requests,
        )

    def mend(each: Access) -> Access:
        # Accesses to one array share its sectors, so what they need is counted together.
        alike = [other for other in work.accesses if (other.array, other.kind) == (each.array, each.kind)]
        needed = sum(other.ideal_sectors for other in alike)
        sectors = each.l2_sectors * needed / max(sum(other.l2_sectors for other in alike), needed)
        dram_bytes = each.dram_bytes * needed / max(sum(other.dram_bytes for other in alike) / SECTOR, needed)
        return replace(
            each, wavefronts=each.ideal_wavefronts, sectors=each.ideal_sectors, l2_sectors=sectors,
            l2_lines=sectors * SECTOR / LINE, dram_bytes=dram_bytes, dram_lines=dram_bytes / LINE,
        )  # fmt: skip

    plain = (each for each in work.accesses if each.space == Space.GLOBAL and each.kind != Kind.ATOMIC)
    if not (faulty := [each for each in plain if each.has_own_layout and waste(each) > 0]):
        return None
    worst = max(faulty, key=waste)
    return Mend(
        _with(work, faulty, mend),
        "Uncoalesced access",
        _main_lines((each.line, waste(each)) for each in faulty),
        f"Each warp's {_VERBS[worst.kind]} {worst.array}[] touches {worst.sectors / worst.requests:.3g} sectors "
        f"of 32 bytes, for {worst.ideal_sectors * SECTOR / worst.requests:.3g} bytes of data: {_apart(worst)}.",
        "Let threadIdx.x walk along a row, so that neighbouring lanes take neighbouring elements. If the kernel needs "
        "the other order, pass the data through a tile in shared memory.",
    )


def _bank_conflicts(work: Workload, rates: Rates) -> Mend | None:
    def waste(each: Access) -> float:
        return each.wavefronts - each.ideal_wavefronts

    shared = (each for each in work.accesses if each.space == Space.SHARED and waste(each) > 0)
    if not (faulty := [each for each in shared if each.repeats < waste(each) / 2]):
        return None
    worst = max(faulty, key=waste)
    return Mend(
        _with(work, faulty, lambda each: replace(each, wavefronts=each.ideal_wavefronts + each.repeats)),
        "Bank conflicts",
        _main_lines((each.line, waste(each)) for each in faulty),
        f"Each warp's {_VERBS[worst.kind]} {worst.array}[] takes {worst.wavefronts / worst.requests:.3g} passes "
        f"through shared memory where {worst.ideal_wavefronts / worst.requests:.3g} would do: several lanes want "
        "different words of one of its 32 banks.",
        "Pad each row of the array, as in tile[32][33], or let neighbouring lanes take neighbouring words.",
    )


def _too_few_blocks(work: Workload, rates: Rates) -> Mend | None:
    room = rates.multiprocessors * work.occupancy.blocks
    if work.blocks >= 2 * room or not work.blocks % room:
        return None
    use = (
        f"so {rates.multiprocessors - work.blocks} of them stand idle"
        if work.blocks < rates.multiprocessors
        else f"which hold {room:,} at once, so "
        + ("they are not full" if work.blocks < room else "the last wave is not full")
    )
    return Mend(
        replace(work, blocks=room, scale=work.blocks / room, longest_block=1),
        "Too few blocks",
        [],
        f"The grid has {counted(work.blocks, 'block')} for the {rates.name}'s {rates.multiprocessors} "
        f"multiprocessors, {use}.",
        f"Split the work more finely: {room:,} blocks of this size, or several times that, fill the GPU. Where blocks "
        "must add to one result, let each finish with one atomicAdd.",
    )


def _occupancy(work: Workload, rates: Rates) -> Mend | None:
    fit, limits = work.occupancy, limits_of(rates.arch)
    merged = 256 // work.threads if work.threads < 128 else 1  # small blocks become one of a usual size
    if (fit > 0.5 and merged == 1) or work.blocks <= rates.multiprocessors * fit.blocks:
        return None
    if merged > 1 and fit.limited_by in ("its block slots", "its warp slots"):
        figures = f"A block has only {counted(work.threads, 'thread')}. A multiprocessor holds {fit.blocks} blocks"
        figures += f" and starts one every {rates.block_start:.0f} cycles, so it has too few threads to work with."
        fix = "Use blocks of 128 or 256 threads."
    else:
        need = f"{work.shared_bytes:,} bytes of shared memory a block"
        fix = "Use less shared memory, or more threads to share it."
        if fit.limited_by == "registers":
            need = f"{work.resources.registers} registers a thread"
            fix = "Keep fewer values in each thread, or set __launch_bounds__."
        figures = f"With {need}, a multiprocessor holds {fit.warps} warps of a possible {limits.warps}: too few "
        figures += "to have others ready while one waits."
    threads, blocks = work.threads * merged, -(-work.blocks // merged)
    more = -(-threads // 32) / work.warps  # warps in each block
    full = replace(
        work, blocks=blocks, threads=threads, occupancy=occupancy(rates.arch, threads, 0, 0), runs=work.runs * more,
        busiest_warp=work.busiest_warp / more, accesses=[_packed(each, merged, more) for each in work.accesses],
    )  # fmt: skip
    return Mend(full, "Low occupancy", [], figures, fix)


def _packed(access: Access, blocks: int, warps: float) -> Access:
    """Of several blocks together. Where those were smaller than a warp, their requests merge."""
    per_request = ("requests", "wavefronts", "ideal_wavefronts", "l2_waits", "dram_waits", "l2_lines")
    return _scaled(_scaled(access, blocks), warps / blocks, per_request)


def _divergence(work: Workload, rates: Rates) -> Mend | None:
    lanes = np.minimum(work.lanes * 32 * work.warps / work.threads, 1)  # a small block is another fault
    if not (idle := work.runs * (1 - lanes)).any():
        return None
    shares = {each.ptx_line: share for each, share in zip(work.code, lanes)}

    def mend(each: Access) -> Access:
        share = shares.get(each.ptx.ptx_line, 1) if each.ptx else 1
        fewer = _scaled(each, share, ("requests", "ideal_wavefronts", "l2_waits", "dram_waits"))
        return replace(fewer, wavefronts=each.wavefronts - each.ideal_wavefronts + fewer.ideal_wavefronts)

    lines = _main_lines(zip(work.lines, idle))
    there = np.isin(work.lines, lines)
    return Mend(
        replace(_with(work, work.accesses, mend), runs=work.runs * lanes),
        "Divergence",
        lines,
        f"There, only {32 * np.average(work.lanes[there], weights=work.runs[there]):.3g} of a warp's 32 lanes are at "
        "work on average. A warp takes each branch in turn and loops until its last lane is done, while the rest wait.",
        "Give the lanes of a warp the same kind and amount of work: group like with like, or use fewer lanes for a "
        "small job.",
    )


def _atomics(work: Workload, rates: Rates) -> Mend | None:
    def cost(each: Access) -> float:
        return each.l2_sectors * rates.atomic + each.wavefronts

    def mend(each: Access) -> Access:
        if each.space == Space.SHARED:
            return replace(each, wavefronts=each.ideal_wavefronts, repeats=0, is_swap_loop=False)
        return replace(each, l2_sectors=0, hottest_sector=0, l2_waits=0)

    if not (faulty := [each for each in work.accesses if each.kind == Kind.ATOMIC]):
        return None
    worst = max(faulty, key=lambda each: (each.hottest_sector * rates.hot_integer / work.blocks) + cost(each))
    if worst.space == Space.SHARED:
        figures = (
            f"In each warp's atomic on {worst.array}[], up to {1 + worst.repeats / worst.requests:.3g} lanes want "
        )
        figures += "one address, and take turns." + " For this type each turn is a retry loop." * worst.is_swap_loop
        fix = "Add up in registers, and across the warp with __shfl_down_sync, before one lane does the atomic."
    else:
        total = sum(each.l2_sectors for each in faulty if each.array == worst.array) * work.blocks
        figures = (
            f"The launch sends about {_round(total):,} atomic updates to {worst.array}[]. The busiest 32 bytes get "
        )
        figures += f"about {_round(worst.hottest_sector):,}, which L2 does one after another."
        fix = "Add up within each warp or block first, in registers or shared memory, then do one atomic for each sum."
    return Mend(
        _with(work, faulty, mend), "Atomics", _main_lines((each.line, cost(each)) for each in faulty), figures, fix
    )


def _local_memory(work: Workload, rates: Rates) -> Mend | None:
    if not (faulty := [each for each in work.accesses if each.space == Space.LOCAL]):
        return None
    worst, needs = max(faulty, key=lambda each: each.requests), work.resources
    traffic = f"and it loads or stores there {_round(sum(each.requests for each in faulty) / work.warps):,} times. "
    traffic += "Local memory is as slow as global memory."
    if worst.ptx:
        name = "an array" if worst.array == "local memory" else worst.array
        figures = f"Each thread keeps {name} in local memory ({needs.local_bytes or 0:,} bytes), {traffic}"
        fix = "An array stays in registers only if it is small and every index is known when compiling: give its "
        fix += "loops constant bounds and #pragma unroll. Or move it to shared memory."
    else:
        figures = f"Each thread is held to {needs.registers} registers and spills the rest to local memory, {traffic}"
        fix = "Loosen __launch_bounds__ or -maxrregcount, or keep fewer values in each thread."
    is_local = np.array([each.name in ("LDL", "STL") for each in work.code])
    kept = [each for each in work.accesses if each.space != Space.LOCAL]
    lines = _main_lines((each.line, each.requests) for each in faulty)
    return Mend(replace(work, accesses=kept, runs=work.runs * ~is_local), "Local memory", lines, figures, fix)


def _double_precision(work: Workload, rates: Rates) -> Mend | None:
    is_double, converts = work.pipes == "FP64", work.converts_doubles
    if not converts.any():  # with no floats about, the doubles are meant
        return None
    runs = np.where(converts, 0, np.where(work.in_double, work.runs / _DOUBLE_LENGTH, work.runs))
    return Mend(
        replace(work, runs=runs, pipes=np.where(is_double, "FP32", work.pipes)),
        "Double precision",
        _main_lines(zip(work.lines, work.runs * (is_double + 4 * converts))),
        f"Each thread does about {_round(work.runs[is_double].sum() / work.warps):,} operations in double, and "
        f"{_round(work.runs[converts].sum() / work.warps):,} conversions between float and double. On the {rates.name} "
        f"they cost {rates.pipes['FP64'] / rates.pipes['FP32']:.0f} and "
        f"{rates.pipes['conversions'] / rates.pipes['FP32']:.0f} times as much as a float operation.",
        "A double variable or cast, or a literal such as 0.5, makes doubles of all that it touches. If floats will "
        "do, write float, 0.5f and expf.",
    )


def _no_reuse(work: Workload, rates: Rates) -> Mend | None:
    loads = (each for each in work.accesses if each.space == Space.GLOBAL and each.kind == Kind.READ)
    if not (faulty := [each for each in loads if each.reads_of_each_byte > 1.5]):
        return None

    def mend(each: Access) -> Access:
        once = each.ideal_sectors * SECTOR / each.reads_of_each_byte
        less = _scaled(each, 1 / each.reads_of_each_byte, ("wavefronts", "l2_sectors", "l2_lines", "dram_lines"))
        return replace(less, dram_bytes=min(each.dram_bytes, once))

    # Loads of what the block already has would become reads of registers. Its waits for DRAM would remain.
    needed = {}
    for array in {each.array for each in faulty}:
        own = [each for each in faulty if each.array == array]
        new = sum(each.new_sectors for each in own) / sum(each.sectors for each in own)
        needed[array] = min(max(new, sum(each.dram_waits for each in own) / max(each.requests for each in own)), 1)
    shares = {each.ptx.ptx_line: needed[each.array] for each in faulty if each.ptx}
    runs = work.runs * [shares.get(each.ptx_line, 1) for each in work.code]
    worst = max(faulty, key=lambda each: each.dram_bytes * rates.dram_byte + each.l2_sectors + each.wavefronts)
    return Mend(
        replace(_with(work, faulty, mend), runs=runs),
        "No reuse",
        _main_lines((each.line, each.wavefronts + each.l2_sectors) for each in faulty),
        f"The launch loads each element of {worst.array}[] about {_round(worst.reads_of_each_byte):,} times from "
        "global memory. Even when a cache has it, each load takes time.",
        "Load it once and use it many times: keep a tile in shared memory, and let each thread work out several "
        "results from the values in its registers.",
    )


def _round(value: float) -> int:
    """To two significant digits, since it comes from a sample."""
    return int(round(value, min(1 - math.floor(math.log10(max(value, 1))), 0)))


_MENDS: dict[str, Callable[[Workload, Rates], Mend | None]] = {
    "uncoalesced": _uncoalesced,
    "bank-conflicts": _bank_conflicts,
    "too-few-blocks": _too_few_blocks,
    "occupancy": _occupancy,
    "divergence": _divergence,
    "atomics": _atomics,
    "local-memory": _local_memory,
    "double-precision": _double_precision,
    "no-reuse": _no_reuse,
}
