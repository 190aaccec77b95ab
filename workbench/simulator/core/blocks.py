"""Make a cluster's blocks ready to run, reusing the memory of one that has finished."""

from typing import cast

from ..native import U32, Array, inline, invoke, memcpy, memset, outline, size_of
from ..native.planes import fill
from .barriers import BARRIER_COUNT
from .basics import allocate
from .codes import ALL_LANES, BLOCK_INDEX_PLANE, FRAME_PLANE, LOOPS_PER_TURN, MOST_DEPTH, PLANE_BYTES, RANK_PLANE, Flag
from .machine_state import KernelCode, Machine
from .ordering import COMMIT_BYTES, NODE_TABLES
from .shadow import forget
from .state import Barrier, Block, Cluster, Storage, Warp

# Before a warp's registers lie its pcs, members, two words for each barrier, and the nodes for each lane.
BARRIERS_AT, NODES_AT = 2 * PLANE_BYTES, 2 * PLANE_BYTES + 16 * BARRIER_COUNT
REGISTERS_AT = NODES_AT + NODE_TABLES * 8 * 32


@inline
def lay_out_warp(kernel: KernelCode, warp: Warp, at: int) -> None:
    warp.pcs, warp.members = cast(Array[U32], at), cast(Array[U32], at + PLANE_BYTES)
    warp.gathering = cast(Array[int], at + BARRIERS_AT)
    warp.waiting = cast(Array[int], at + BARRIERS_AT + 8 * BARRIER_COUNT)
    warp.known, warp.observed = cast(Array[int], at + NODES_AT), cast(Array[int], at + NODES_AT + 256)
    warp.block_release = cast(Array[int], at + NODES_AT + 512)
    warp.device_release = cast(Array[int], at + NODES_AT + 768)
    warp.cluster_release = cast(Array[int], at + NODES_AT + 1024)
    registers_end = at + REGISTERS_AT + kernel.plane_count * PLANE_BYTES
    warp.registers, warp.commits = cast(Array[U32], at + REGISTERS_AT), cast(Array[int], registers_end)
    memcpy(registers_end - kernel.preset_bytes, kernel.preset + warp.index * kernel.preset_bytes, kernel.preset_bytes)


@outline
def new_block(m: Machine) -> Block:
    """One piece of memory holds its records, local memory, shared memory and warps. Null if memory has run out."""
    kernel, warp_count = m.kernel, m.grid.warp_count
    warp_bytes = REGISTERS_AT + kernel.plane_count * PLANE_BYTES + (COMMIT_BYTES if kernel.has_groups else 0)
    records = size_of(Block) + size_of(Storage) + BARRIER_COUNT * size_of(Barrier) + warp_count * size_of(Warp)
    local_bytes = 32 * warp_count * kernel.frame_size
    at = allocate(m, records + 8 * MOST_DEPTH + local_bytes + kernel.shared_size + warp_count * warp_bytes + 128)
    block = cast(Block, at)
    if not at:
        return block
    block.shared = cast(Storage, at + size_of(Block))
    block.barriers = cast(Array[Barrier], cast(int, block.shared) + size_of(Storage))
    block.warps = cast(Array[Warp], cast(int, block.barriers) + BARRIER_COUNT * size_of(Barrier))
    block.frames = cast(Array[int], at + records)
    block.frames[0] = at + records + 8 * MOST_DEPTH
    shared = block.shared
    shared.host, shared.end = (block.frames[0] + local_bytes + 63) & ~63, kernel.shared_size
    shared.writable, shared.written, shared.copied = 1, 1, shared.end
    warps_at = (shared.host + kernel.shared_size + 63) & ~63
    for index in range(warp_count):
        warp = block.warps[index]
        warp.index, warp.existing = index, (1 << min(m.grid.threads - 32 * index, 32)) - 1
        lay_out_warp(kernel, warp, warps_at + index * warp_bytes)
    for pc in range(kernel.entry, kernel.code_size):
        op = kernel.code[pc]
        for index in range(warp_count if op.flags & Flag.HOISTED else 0):
            invoke(op.handler, block.warps[index].registers, op.operands, ALL_LANES)
    return block


@inline
def set_planes(m: Machine, block: Block, number: int, value: int) -> None:
    for index in range(m.grid.warp_count):
        fill(cast(Array[U32], cast(int, block.warps[index].registers) + number * PLANE_BYTES), ALL_LANES, value)


@outline
def new_cluster(m: Machine) -> Cluster:
    """Null if memory has run out."""
    cluster = cast(Cluster, allocate(m, size_of(Cluster)))
    for from_last in range(m.grid.cluster_size if cluster else 0):
        block = new_block(m)
        if not block:
            return cast(Cluster, 0)
        block.cluster, block.rank = cluster, m.grid.cluster_size - 1 - from_last
        block.peer, cluster.first = cluster.first, block
        set_planes(m, block, RANK_PLANE, block.rank)
    return cluster


@outline
def start_block(m: Machine, block: Block, index: int) -> None:
    row, previous_row = index // m.grid.size_x, block.index // m.grid.size_x
    block.index, block.live_warps = index, m.grid.warp_count
    block.dropout = block.outlives = block.shared.is_visited = 0
    block.began = m.checker.now + 1
    block.turn = block.mbarrier_count = block.phase = block.synced = block.informed = block.tainted = 0
    block.polled_global = block.rounds = block.idle_rounds = block.waiting_rounds = block.stuck = 0
    if block.barriers_in_use:
        memset(block.barriers, 0, BARRIER_COUNT * size_of(Barrier))
    if m.kernel.has_shared:
        memset(block.shared.host, 0, m.kernel.shared_size)
        forget(block.shared)
    for number in range(m.grid.warp_count):
        warp = block.warps[number]
        warp.alive, warp.loops_left, warp.has_started = warp.existing, LOOPS_PER_TURN, False
        warp.parked = warp.meeting = warp.yielded = warp.tainted = warp.fenced = warp.polled_pc = warp.long_turns = 0
        warp.faulted = warp.refusals = warp.stored_lanes = warp.left_lanes = warp.undefined = 0
    set_planes(m, block, BLOCK_INDEX_PLANE, index - row * m.grid.size_x)
    if row != previous_row:
        set_planes(m, block, BLOCK_INDEX_PLANE + 1, row % m.grid.size_y)
        set_planes(m, block, BLOCK_INDEX_PLANE + 2, row // m.grid.size_y)
    if block.frames[1]:  # a thread may have ended inside a call
        set_planes(m, block, FRAME_PLANE + 1, 0)
    for number in range(m.grid.warp_count if block.barriers_in_use or m.facts.nodes else 0):
        memset(block.warps[number].gathering, 0, REGISTERS_AT - BARRIERS_AT)
    for number in range(m.grid.warp_count if m.kernel.has_groups else 0):
        memset(block.warps[number].commits, 0, COMMIT_BYTES)
    for number in range(m.grid.warp_count if m.kernel.has_cluster_barrier else 0):
        warp = block.warps[number]
        warp.arrived = warp.awaiting = warp.excused = 0


@inline
def block_index(m: Machine, cluster: int, rank: int) -> int:
    """Clusters in the grid, and ranks in a cluster, are both numbered with x first."""
    grid = m.grid
    across, down = grid.size_x // grid.cluster_x, grid.size_y // grid.cluster_y
    x = cluster % across * grid.cluster_x + rank % grid.cluster_x
    y = cluster // across % down * grid.cluster_y + rank // grid.cluster_x % grid.cluster_y
    z = cluster // across // down * grid.cluster_z + rank // grid.cluster_x // grid.cluster_y
    return x + grid.size_x * (y + grid.size_y * z)


@inline
def start_cluster(m: Machine, cluster: Cluster, number: int) -> None:
    cluster.number, cluster.pending = number, m.grid.cluster_size * m.grid.threads
    cluster.phase = cluster.gathered = cluster.attended = cluster.fenced = cluster.laps = cluster.polled_global = 0
    block = cluster.first
    while block:
        start_block(m, block, block_index(m, number, block.rank) if m.grid.cluster_size > 1 else number)
        block = block.peer
