"""Whether a kernel's block fits a multiprocessor, and how many of them run there at once."""

from collections.abc import Mapping
from math import prod

from ..analysis.phrases import counted
from ..arguments.geometry import MOST_THREADS, WARP, Geometry, clustered, cover, spelled
from ..errors import LaunchError
from ..simulator.memory.address_space import round_up
from .call import Call
from .facts import REGISTERS_PER_BLOCK, Card, limits_of

_PARTITIONS = 4  # a multiprocessor's registers are split four ways, and each warp lives in one part
_REGISTER_UNIT = 256


class Occupancy(float):
    """The share of a multiprocessor's warp slots that a kernel fills, from 0 to 1."""

    blocks: int  # on each multiprocessor at once
    warps: int
    limited_by: str

    def __repr__(self) -> str:
        blocks = counted(self.blocks, "block")
        return f"{self:.0%} occupancy: {blocks} ({self.warps} warps) per multiprocessor, limited by {self.limited_by}"


def check_fit(call: Call, static_shared: int, arch: str) -> None:
    """Refuse a geometry that this kernel cannot have on a GPU of this architecture."""
    kernel, geometry, compiled = call.name, call.geometry, call.compiled
    threads = prod(geometry.block)
    directives = compiled.program.syntax.functions[compiled.entry].directives
    if "reqntid" in directives and (required := cover(kernel, 1, directives["reqntid"]).block) != geometry.block:
        raise LaunchError(f"{kernel}: it was compiled for one block size only (.reqntid). Use {spelled(required)}.")
    if threads > (bound := prod(directives.get("maxntid", (MOST_THREADS,)))):
        raise LaunchError(
            f"{kernel}: a block of {threads} threads is more than the {bound} that its __launch_bounds__ allow. "
            "Use a smaller block, or raise the bound."
        )
    if threads > (most := most_threads(compiled.resources.registers or 0)):
        raise LaunchError(
            f"{kernel}: each thread needs {compiled.resources.registers} registers and a block has "
            f"{REGISTERS_PER_BLOCK:,}, enough for {most} threads, not {threads}. Use a smaller block, or declare "
            f"__launch_bounds__({threads}) so that the compiler uses fewer."
        )
    check_cluster(kernel, geometry, directives)
    total, limit = static_shared + geometry.shared_bytes, limits_of(arch).shared_per_block
    if total > limit:
        parts = f" ({static_shared:,} static and {geometry.shared_bytes:,} dynamic)" if static_shared else ""
        raise LaunchError(
            f"{kernel}: a block asks for {total:,} bytes of shared memory{parts}, and the limit on {arch} is "
            f"{limit:,} ({limit // 1024} KB). Use a smaller tile."
        )


def check_cluster(kernel: str, geometry: Geometry, directives: Mapping[str, tuple[int, ...]]) -> None:
    if required := directives.get("reqnctapercluster"):
        cluster = clustered(kernel, geometry, required).cluster
        if cluster and geometry.cluster not in (None, cluster):
            raise LaunchError(
                f"{kernel}: its __cluster_dims__ are {spelled(cluster)}, and a launch cannot change that."
            )
    elif "explicitcluster" in directives and not geometry.cluster:
        raise LaunchError(f"{kernel}: its __cluster_dims__ are empty, so the launch must give a cluster's shape.")
    if (size := prod(geometry.cluster or ())) > (bound := prod(directives.get("maxclusterrank", (size,)))):
        raise LaunchError(
            f"{kernel}: a cluster of {size} blocks is more than the {bound} that its __launch_bounds__ allow."
        )


def check_residency(call: Call, static_shared: int, card: Card) -> None:
    """Refuse a cooperative launch whose blocks cannot all run at once."""
    geometry, registers = call.geometry, call.compiled.resources.registers or 0
    each = occupancy(card.arch, prod(geometry.block), registers, static_shared + geometry.shared_bytes)
    if prod(geometry.grid) > (most := each.blocks * card.multiprocessors):
        raise LaunchError(
            f"{call.name}: a cooperative launch, which grid.sync() needs, runs all its blocks at once. It has "
            f"{prod(geometry.grid):,}, and the {card.name} holds {most:,}: {each.blocks} on each of "
            f"{card.multiprocessors} multiprocessors, limited by {each.limited_by}. Launch fewer blocks, and let each "
            "loop over the data."
        )


def most_threads(registers: int) -> int:
    """How many threads a multiprocessor has registers for, if each needs `registers`."""
    per_warp = round_up(max(registers, 1) * WARP, _REGISTER_UNIT)
    return REGISTERS_PER_BLOCK // _PARTITIONS // per_warp * _PARTITIONS * WARP


def occupancy(arch: str, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    limits, warps = limits_of(arch), -(-threads // WARP)
    shared = round_up(shared_bytes + limits.reserved_bytes, limits.shared_unit)
    room = {
        "its warp slots": limits.warps // warps,
        "its block slots": limits.blocks,
        "registers": most_threads(registers) // WARP // warps,
        "shared memory": limits.shared_kb * 1024 // max(shared, 1),
    }
    limited_by, blocks = min(room.items(), key=lambda item: item[1])
    result = Occupancy(blocks * warps / limits.warps)
    result.blocks, result.warps, result.limited_by = blocks, blocks * warps, limited_by
    return result
