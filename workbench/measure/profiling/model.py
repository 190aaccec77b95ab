"""The model: how many cycles each part of the GPU needs for a workload, and how those add up.

Each limit is an array by source line, so that the time can be laid at the lines' doors.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...simulator.core.codes import Access as Kind
from ...simulator.core.codes import Space
from .accesses import Access
from .rates import Rates
from .workload import Workload

ISSUE, L1, L2, DRAM, ATOMICS = "instruction issue", "L1 and shared memory", "L2", "DRAM", "atomics"
LATENCY, BLOCK_STARTS, LAUNCH = "latency", "starting blocks", "launch overhead"
_SCHEDULERS = 4
SHOWN_AS = {"warp groups": "tensor cores", "conversions": "special functions", "shuffle": L1}
_LOADS = ("LDG", "LD", "ATOMG", "ATOM", "LDL", "LDGSTS")
_SHARED_LOADS = ("LDS", "LDSM", "ATOMS")


@dataclass
class Estimate:
    cycles: float
    limits: dict[str, float]  # the cycles that each would take if it were the only one
    by_line: np.ndarray  # the cycles, without the launch's own, shared out
    resident: int  # blocks on a multiprocessor at once
    waves: int


def estimate(work: Workload, rates: Rates) -> Estimate:
    per_multiprocessor = -(-work.blocks // rates.multiprocessors)  # on the busiest
    resident = max(min(work.occupancy.blocks, per_multiprocessor), 1)
    waves = -(-per_multiprocessor // resident)

    # What a multiprocessor does for itself counts on the busiest. What they all share counts on the average.
    own, common = _inside_multiprocessor(work, rates), _beyond_multiprocessor(work, rates)
    limits = {name: cycles * work.scale * per_multiprocessor for name, cycles in own.items()}
    for name, cycles in common.items():
        limits[name] = _larger(limits.get(name), cycles * work.scale * work.blocks / rates.multiprocessors)
    limits[ATOMICS] = _larger(limits[ATOMICS], _hot_spots(work, rates))
    busy = max(float(each.sum()) for each in own.values()) * work.scale
    lifetime, unavoidable = _lifetime(work, rates, busy)
    rounds = max(waves, work.longest_block)
    limits[LATENCY] = lifetime * rounds

    # Parts that work in a chain give way to the slowest. Separate parts overlap, but not perfectly.
    totals = {name: float(cycles.sum()) for name, cycles in limits.items()}
    computing, fetching = own.keys() - {L1, L2}, {L2, DRAM, ATOMICS}
    terms = [max(sorted(group), key=totals.__getitem__) for group in (computing, {L1}, fetching, {LATENCY})]
    powers = np.array([totals[name] for name in terms]) ** rates.overlap
    powers[-1] -= (unavoidable * rounds) ** rates.overlap  # a block's own work is already in the other terms
    totals[BLOCK_STARTS], totals[LAUNCH] = per_multiprocessor * rates.block_start, rates.launch
    whole = max(powers.sum() ** (1 / rates.overlap), totals[BLOCK_STARTS])
    shares = sum(limits[name] * power / (totals[name] or 1) for name, power in zip(terms, powers)) / powers.sum()
    return Estimate(whole + rates.launch, totals, shares * whole, resident, waves)


def _by_line(work: Workload, cycles: np.ndarray) -> np.ndarray:
    """From one figure for each instruction."""
    return np.bincount(work.lines, cycles, max([work.lines.max(), *(each.line for each in work.accesses)]) + 1)


def _larger(one: np.ndarray | None, other: np.ndarray) -> np.ndarray:
    return other if one is None or other.sum() > one.sum() else one


def _passes(access: Access, rates: Rates) -> float:
    """The cycles that an access keeps L1 or shared memory busy."""
    if access.is_swap_loop:
        return access.wavefronts * rates.swap + access.repeats * rates.swap_retry
    return access.wavefronts * rates.wavefront


def _inside_multiprocessor(work: Workload, rates: Rates) -> dict[str, np.ndarray]:
    """For one block."""
    limits = defaultdict(lambda: _by_line(work, 0 * work.runs), {ISSUE: _by_line(work, work.runs / _SCHEDULERS)})
    for pipe, cycles in rates.pipes.items():
        limits[SHOWN_AS.get(pipe, pipe)] += _by_line(work, work.runs * work.slots * (work.pipes == pipe) * cycles)
    for access in work.accesses:
        limits[L1][access.line] += _passes(access, rates)
        port = rates.lone_load_sector if access.kind == Kind.READ else rates.lone_store_sector
        limits[L2][access.line] += access.l2_sectors * port
    return dict(limits)


def _beyond_multiprocessor(work: Workload, rates: Rates) -> dict[str, np.ndarray]:
    """For one block, while all multiprocessors are at work."""
    loads, stores, atomics, dram = (_by_line(work, 0 * work.runs) for _ in range(4))
    for each in work.accesses:
        dram[each.line] += max(each.dram_bytes * rates.dram_byte, each.dram_lines * rates.dram_line)
        if each.kind == Kind.READ:
            loads[each.line] += max(each.l2_sectors * rates.load_sector, each.l2_lines * rates.load_line)
        elif each.kind == Kind.WRITE:
            stores[each.line] += max(each.l2_sectors * rates.store_sector, each.l2_lines * rates.store_line)
        else:
            atomics[each.line] += each.l2_sectors * rates.atomic
    return {L2: _larger(loads, stores), ATOMICS: atomics, DRAM: dram}  # loads and stores travel opposite ways


def _hot_spots(work: Workload, rates: Rates) -> np.ndarray:
    """Atomics on one place take their turns, however many multiprocessors send them. For the whole launch."""
    hottest = _by_line(work, 0 * work.runs)
    for array in {each.array for each in work.accesses if each.hottest_sector}:
        own, cycles = [each for each in work.accesses if each.array == array and each.hottest_sector], 0 * hottest
        for each in own:
            turn = rates.hot_float if each.ptx and "f" in each.ptx.modifiers[-1] else rates.hot_integer
            share = each.l2_sectors / sum(other.l2_sectors for other in own)
            cycles[each.line] += share * max(each.hottest_sector * turn, each.hottest_slice * rates.hot_slice)
        hottest = _larger(hottest, cycles)
    return hottest


def _lifetime(work: Workload, rates: Rates, busy: float) -> tuple[np.ndarray, float]:
    """How long a block takes with a multiprocessor to itself, and how much of that its `busy` cycles account for.

    Its busiest warp issues in order. It stalls as the assembler planned, and waits for each result that is late.
    """
    code, runs = work.code, work.runs * work.busiest_warp * work.scale
    passes, to_l2, to_dram = _load_figures(work, rates)
    names = np.array([each.name for each in code])
    stalls = np.maximum([max(each.stall, 1) for each in code], passes) + (names == "BAR") * rates.latencies["barrier"]
    spent, waited = runs * stalls, np.zeros(len(code))
    is_far = np.isin(names, _LOADS)
    kinds = [is_far, np.isin(names, _SHARED_LOADS), work.pipes == "shuffle"]
    l1, l2, dram = (rates.latencies[level] for level in ("L1", "L2", "DRAM"))
    least = np.select(kinds, [l1, rates.latencies["shared"], rates.latencies["shuffle"]], rates.latencies["other"])

    for wait in work.waits:
        # Of loads that are on their way together, it takes only one to miss.
        batch = list(wait.in_flight)
        misses = min(to_l2[batch].sum(), 1) * (l2 - l1) + min(to_dram[batch].sum(), 1) * (dram - l2)
        late = 0.0
        for source in wait.sources:
            if wait.loop:
                elapsed = spent[source : wait.loop.stop].sum() + spent[wait.loop.start : wait.at].sum()
            else:
                elapsed = spent[source : wait.at].sum()
            latency = least[source] + passes[source] + misses * (to_l2[source] > 0)
            if (own := min(runs[source], runs[wait.at]) * latency - elapsed) > late:
                late, culprit = own, source
        if late:
            spent[wait.loop[-1] if wait.loop else wait.at - 1] += late
            waited[culprit] += late

    lifetime = _by_line(work, runs * stalls + waited)  # a wait is put down to the line that is waited for
    lifetime[0] += rates.block_turnover + dram * np.isin(names, ["UTMALDG", "UBLKCP"]).any()
    if not runs[names == "BAR"].any():
        return lifetime, 0
    # Barriers keep a block's warps in step, so that they all wait for memory at once, and then all compete.
    on_chip = spent.sum() - waited[is_far].sum()
    return lifetime * (1 + max(busy - on_chip, 0) / lifetime.sum()), busy


def _load_figures(work: Workload, rates: Rates) -> np.ndarray:
    """For one run of each instruction: its passes through L1, and the chances that it waits for L2 and for DRAM."""
    sums: dict[int | str, np.ndarray] = defaultdict(lambda: np.zeros(4))  # by a line of PTX, or else by an opcode
    for access in work.accesses:
        amounts = (access.requests, _passes(access, rates), access.l2_waits, access.dram_waits)
        if access.ptx and (access.ptx.name != "cp" or access.kind == Kind.READ):
            sums[access.ptx.ptx_line] += amounts
        if access.kind == Kind.READ and access.space == Space.LOCAL:
            sums["LDL"] += amounts
    figures = np.zeros((len(work.code), 3))
    for at, each in enumerate(work.code):
        found = sums.get(each.name, sums.get(each.ptx_line))
        if each.name.startswith(("LD", "ST", "ATOM", "RED")) and found is not None and found[0]:
            figures[at] = found[1:] / found[0]
            figures[at, 1:] *= each.name in _LOADS
    return figures.T
