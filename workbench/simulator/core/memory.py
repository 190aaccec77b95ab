"""Loads, stores, atomics and copies. Every address is checked against the bounds of its array."""

from typing import cast

from ..native import U32, Array, add_floats, below, inline, invoke, lanes, lowest, memcpy, memset, outline, popcount
from .basics import (
    DATA,
    compute_addresses,
    depth_of,
    frame_of,
    generic,
    is_ready_for_stores,
    plane,
    read_item,
    report,
    thread_of,
    write_item,
)
from .clusters import as_mapped, note_visit
from .codes import (
    ALL_LANES,
    DEPTH_SHIFT,
    FETCH_SHIFT,
    GRID_BARRIER_TAG,
    LOW_WORD,
    MOST_DEPTH,
    PLANE_BYTES,
    Access,
    EventKind,
    Flag,
    OpKind,
    Shortcut,
    Space,
    Status,
)
from .machine_state import Machine
from .ordering import read_flag, write_flag
from .own_words import serve_own_words
from .proxies import require_fence
from .races import STRONG
from .recording import note_writers, tape_access
from .regions import region_of
from .state import Op, Region, Storage
from .tracking import track
from .traffic import count_request, log_request
from .watching import watch
from .whole_warps import serve_scattered

MOST_REFUSALS = 1 << 20  # in one warp: a search that has run off its array may never end, so the trace does


@inline
def lanes_inside(addresses: Array[int], low: int, size: int, width: int) -> int:
    inside, starts = 0, max(size - width + 1, 0)
    for lane in range(32):
        inside |= (below(addresses[lane] - low, starts) & ((addresses[lane] & (width - 1)) == 0)) << lane
    return inside


@inline
def move(m: Machine, op: Op, registers: Array[U32], mask: int, to_host: int, stores: int) -> None:
    """Move items between registers and the host addresses  m.request.addresses + to_host."""
    addresses, item, signed, changed = m.request.addresses, op.item, op.flags & Flag.SIGNED, 0
    for position in range(op.width >> lowest(item)):
        words, shift = plane(registers, op, DATA + position), to_host + position * item
        if item == 4 and mask == ALL_LANES:
            for lane in range(32):
                if stores:
                    changed |= write_item(addresses[lane] + shift, 4, words[lane])
                else:
                    words[lane] = read_item(addresses[lane] + shift, 4, 0)
        elif item == 1 and mask == ALL_LANES and not (stores or signed):  # as in a histogram of text or pixels
            for lane in range(32):
                words[lane] = read_item(addresses[lane] + shift, 1, 0)
        else:
            for lane in lanes(mask):
                if stores:
                    changed |= write_item(addresses[lane] + shift, item, words[lane])
                else:
                    words[lane] = read_item(addresses[lane] + shift, item, signed)
    m.changes += changed != 0


@outline
def move_lane(m: Machine, op: Op, registers: Array[U32], lane: int, host: int, first: int, stores: int) -> int:
    """One lane's items, from or to the planes that start at operand `first`. Returns the bits that changed."""
    changed = 0
    for position in range(op.width >> lowest(op.item)):
        words, address = plane(registers, op, first + position), host + position * op.item
        if stores:
            changed |= write_item(address, op.item, words[lane])
        else:
            words[lane] = read_item(address, op.item, op.flags & Flag.SIGNED)
    return changed


@outline
def refuse(m: Machine, op: Op, registers: Array[U32], lane: int, access: int, kind: int) -> None:
    """Report a bad access. A load gives zero."""
    event = report(m, kind, op.pc, 0, m.request.addresses[lane], thread_of(m.warp, m.request.owners[lane]))
    if event.count == 1:
        event.access, event.width = access, op.width
    m.warp.refusals += 1
    if m.warp.refusals == MOST_REFUSALS:
        m.status = Status.FAULTED
    if op.kind != OpKind.STORE:
        m.warp.faulted |= 1 << m.request.owners[lane]
        for position in range(op.width >> lowest(op.item)):
            plane(registers, op, DATA + position)[lane] = 0


@outline
def make_ready(m: Machine, storage: Storage, origin: int, mask: int, access: int) -> None:
    """Fetch the chunks that are missing, and copy the caller's bytes before a store."""
    if storage.present:
        for lane in lanes(mask):
            chunk = (m.request.addresses[lane] - origin) >> FETCH_SHIFT
            if not storage.present[chunk]:
                m.memory.wants_bytes = True
                invoke(m.memory.ask, m.request.addresses[lane], 0, 0)
                if not storage.present[chunk]:
                    m.status = Status.FAULTED
    if access != Access.READ:
        storage.written = 1
        if storage.copied < storage.end:
            memcpy(storage.spare + storage.copied, storage.host + storage.copied, storage.end - storage.copied)
            storage.copied, storage.host = storage.end, storage.host if storage.in_place else storage.spare


@outline
def apply(m: Machine, op: Op, registers: Array[U32], lane: int, host: int) -> int:
    """One lane's atomic. Returns the bits that changed.

    After its address, the op has planes for the old value, planes for the new one, then for each element the operands
    of the arithmetic function that computes it.
    """
    count = op.width >> lowest(op.item)
    move_lane(m, op, registers, lane, host, DATA, 0)
    for element in range(op.mode):
        invoke(op.handler, registers, cast(int, op.operands) + 4 * (DATA + 2 * count + 4 * element), 1 << lane)
    return move_lane(m, op, registers, lane, host, DATA + count, 1)


@inline
def is_ordinary(bits: int) -> bool:
    """Whether a float is +0 or normal, so that a GPU treats it as the host does."""
    return below((bits & 0x7FFFFFFF) - (1 << 23), 254 << 23) | (bits == 0)


@outline
def apply_all(m: Machine, op: Op, registers: Array[U32], mask: int, to_host: int) -> None:
    """Each lane's atomic, in order. Additions are done here, which spares a call of the op's function for each lane."""
    addresses, flags, width, changed = m.request.addresses, op.flags, op.width, 0
    count = width // 4  # of planes in a value; `apply` has their order
    olds, terms = plane(registers, op, DATA), plane(registers, op, DATA + 2 * count + 2)
    for lane in lanes(mask):
        host = addresses[lane] + to_host
        if flags & Flag.ADDS_INTEGERS and width == 8:
            total, term = cast(Array[int], host), (terms[32 + lane] << 32) | terms[lane]
            olds[lane], olds[32 + lane], total[0] = total[0], total[0] >> 32, total[0] + term
            changed |= term
            continue
        if flags & (Flag.ADDS_INTEGERS | Flag.ADDS_FLOATS):
            old, term = read_item(host, 4, 0), terms[lane]
            new = old + term if flags & Flag.ADDS_INTEGERS else add_floats(old, term)
            if flags & Flag.ADDS_INTEGERS or is_ordinary(old) & is_ordinary(term) & is_ordinary(new):
                olds[lane] = old
                changed |= write_item(host, 4, new)
                continue
        changed |= apply(m, op, registers, lane, host)
    m.changes += changed != 0


@inline
def is_silent(m: Machine, op: Op) -> bool:
    """Whether an atomic orders no other accesses: it can neither pass on a fact nor receive one (see `ordering`)."""
    may_pass_on = m.block.informed or op.flags & Flag.RELEASE
    may_receive = m.facts.release_count and not (op.flags & Flag.RESULT_UNUSED)
    return not may_pass_on and not may_receive


@outline
def update(m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, mask: int) -> None:
    """Volatile and atomic accesses, a lane at a time, since each can tell the next what happened before it."""
    block, warp, is_shared = m.block, m.warp, region.space == Space.SHARED
    access = Access.READ if op.kind == OpKind.LOAD else Access.WRITE
    if op.kind != OpKind.LOAD and op.flags & Flag.ATOMIC:
        access = Access.ATOMIC
    if op.kind != OpKind.STORE:
        warp.polled_address, warp.polled_pc = m.request.addresses[lowest(mask)], op.pc
        block.polled_global |= not is_shared
        if op.kind == OpKind.LOAD and not (op.flags & (Flag.POLLS | Flag.ATOMIC)):
            warp.fenced &= ~mask
    if op.kind == OpKind.ATOMIC and m.shortcuts & Shortcut.SILENT_ATOMICS and is_silent(m, op):
        if m.watching:
            watch(m, op, registers, region, storage, mask, Access.ATOMIC)
        apply_all(m, op, registers, mask, storage.host - region.origin)
        return
    for lane in lanes(mask):
        offset = m.request.addresses[lane] - region.origin
        host = storage.host + offset
        flag = cast(int, storage) * 0x2545F4914F6CDD1D + offset  # the key for this word's facts
        if region.tag == GRID_BARRIER_TAG:  # a key for each phase, the top bit; a wait reads that of the phase before
            flag += (read_item(host, 4, 0) >> 31) ^ (op.kind == OpKind.LOAD)
        if m.watching:
            if op.kind != OpKind.STORE and not (op.flags & Flag.RESULT_UNUSED):
                read_flag(m, block, warp, op, m.request.owners[lane], flag)
            watch(m, op, registers, region, storage, 1 << lane, access)
        if op.kind == OpKind.ATOMIC:
            changed = apply(m, op, registers, lane, host)
        else:
            changed = move_lane(m, op, registers, lane, host, DATA, op.kind == OpKind.STORE)
        m.changes += changed != 0
        if m.watching and op.kind != OpKind.LOAD and (changed or not (op.flags & Flag.COMPARES)):
            write_flag(m, block, warp, op, m.request.owners[lane], flag, op.kind == OpKind.ATOMIC, is_shared)


@outline
def access_local(m: Machine, op: Op, registers: Array[U32], region: Region, mask: int, depth: int) -> None:
    addresses, owners, frame_size, served = m.request.addresses, m.request.owners, m.kernel.frame_size, mask
    for lane in lanes(mask if depth or op.kind == OpKind.ATOMIC else 0):
        if depth > depth_of(m.warp, owners[lane]) or op.kind == OpKind.ATOMIC:
            refuse(m, op, registers, lane, op.kind != OpKind.LOAD, EventKind.OUT_OF_BOUNDS)
            served &= ~(1 << lane)
    to_host = frame_of(m, m.block, m.warp, 0, depth) - (depth << DEPTH_SHIFT) - region.origin
    item, stores, signed, changed = op.item, op.kind == OpKind.STORE, op.flags & Flag.SIGNED, 0
    for position in range(op.width >> lowest(item)):
        words = plane(registers, op, DATA + position)
        for lane in lanes(served):
            host = addresses[lane] + to_host + owners[lane] * frame_size + position * item
            if stores:
                changed |= write_item(host, item, words[lane])
            else:
                words[lane] = read_item(host, item, signed)
    m.changes += changed != 0
    if m.tape and served:
        tape_access(m, op, region, region.storage, served, op.kind == OpKind.STORE, depth)


@outline
def record(m: Machine, op: Op, global_lanes: int, shared_lanes: int, other_lanes: int, refused: int) -> None:
    access = Access.READ if op.kind == OpKind.LOAD else Access.WRITE if op.kind == OpKind.STORE else Access.ATOMIC
    m.recorder.tallies[op.pc].requests += (global_lanes | shared_lanes) != 0
    m.recorder.tallies[op.pc].requesting_lanes += popcount(global_lanes | shared_lanes)
    if global_lanes:
        count_request(m, op, Space.GLOBAL, global_lanes, access)
    if shared_lanes:
        count_request(m, op, Space.SHARED, shared_lanes, access)
    if global_lanes | shared_lanes | other_lanes and not m.recorder.log_full:
        log_request(m, op, global_lanes | shared_lanes | other_lanes, access, refused)


@inline
def serve(m: Machine, op: Op, registers: Array[U32], mask: int, stores: int) -> None:
    """Serve the request in `m.request.addresses`, one array at a time."""
    block, warp, addresses = m.block, m.warp, m.request.addresses
    access = Access.WRITE if stores else Access.READ
    if op.kind == OpKind.ATOMIC:
        access = Access.ATOMIC
    global_lanes, shared_lanes, other_lanes, refused = 0, 0, 0, 0
    read_writable = False
    while mask:
        lane = lowest(mask)
        region = region_of(m, op.pc, addresses[lane])
        if m.grid.cluster_size > 1:
            region = as_mapped(m, op, region, addresses[lane])
        space, low, depth = region.space, region.low, 0
        if space == Space.LOCAL:
            depth = (addresses[lane] >> DEPTH_SHIFT) & (MOST_DEPTH - 1)
            low += depth << DEPTH_SHIFT
        size = region.size + (op.overhang if space == Space.SHARED else 0)
        group = mask & lanes_inside(addresses, low, size, op.width)
        if not ((group >> lane) & 1) or (stores and space >= Space.CONST):
            kind = EventKind.READ_ONLY if (group >> lane) & 1 else EventKind.OUT_OF_BOUNDS
            if addresses[lane] & (op.width - 1) and below(addresses[lane] - low, region.size):
                kind = EventKind.MISALIGNED
            refuse(m, op, registers, lane, access, kind)
            refused |= 1 << lane
            mask &= mask - 1
            continue
        mask &= ~group
        if space == Space.LOCAL:
            access_local(m, op, registers, region, group, depth)
            continue
        storage = region.storage
        if space == Space.SHARED:
            if storage:
                note_visit(m, op, region, lane, access)
                other_lanes |= group
            else:
                storage = block.shared
                shared_lanes |= group
            warp.tainted |= block.tainted
        elif space == Space.GLOBAL:
            global_lanes |= 0 if region.tag == GRID_BARRIER_TAG else group
            if storage.present or (stores and not is_ready_for_stores(storage)):
                make_ready(m, storage, region.origin, group, access)
            if storage.is_tracked:
                track(m, op, region, group, access)
        elif space == Space.CONST:
            other_lanes |= group
        if op.flags & STRONG and space <= Space.SHARED and (op.kind == OpKind.ATOMIC or not op.channel):
            update(m, op, registers, region, storage, group)
        else:
            if m.watching and (storage.writable or storage.written):
                watched_as = Access.ATOMIC if op.flags & STRONG and stores else access
                watch(m, op, registers, region, storage, group, watched_as)
            move(m, op, registers, group, storage.host - region.origin, stores)
        if m.tape:
            tape_access(m, op, region, storage, group, access, 0)
        elif region.writers and storage.written:
            note_writers(m, op, region, group, access)
        if space == Space.GLOBAL and op.kind != OpKind.STORE and (storage.writable or storage.written):
            read_writable = True
    if read_writable:  # only now, or one lane's read would make another lane's fault in this request uncertain
        block.tainted = warp.tainted = block.read_global = 1
    if m.tracing and not m.tape and not (op.flags & Flag.QUIET):
        record(m, op, global_lanes, shared_lanes, other_lanes, refused)


@outline
def serve_load(m: Machine, op: Op, registers: Array[U32], mask: int) -> None:
    serve(m, op, registers, mask, 0)


@outline
def serve_store(m: Machine, op: Op, registers: Array[U32], mask: int) -> None:
    serve(m, op, registers, mask, 1)


@outline
def access_memory(m: Machine, op: Op, registers: Array[U32], mask: int) -> None:
    if op.flags & Flag.OWN_WORD and (mask != ALL_LANES or op.flags & Flag.STORED_SOON) and not m.tracing:
        if serve_own_words(m, op, registers, mask):
            return
    if mask == ALL_LANES and op.flags & Flag.USUAL and m.shortcuts & Shortcut.GATHERS and not m.tracing:
        if serve_scattered(m, op, registers, 0) if op.kind == OpKind.LOAD else serve_scattered(m, op, registers, 1):
            return
    compute_addresses(m, op, registers)
    if op.kind == OpKind.LOAD:
        serve_load(m, op, registers, mask)
    else:
        serve_store(m, op, registers, mask)


@outline
def as_piece(m: Machine, op: Op, kind: int, width: int) -> Op:
    """An access on behalf of `op` that moves its items through the scratch planes."""
    piece = m.request.piece_op
    piece.kind, piece.width, piece.item = kind, width, min(width, 4)
    piece.pc, piece.channel, piece.flags = op.pc, op.channel, op.flags
    return piece


@outline
def copy_async(m: Machine, op: Op, registers: Array[U32], mask: int) -> None:
    """cp.async. Its operands are the source's two planes, the shared destination, and the bytes to read."""
    sizes, whole = plane(registers, op, 3), 0
    compute_addresses(m, op, registers)
    memset(m.scratch, 0, 4 * PLANE_BYTES)
    for lane in lanes(mask):
        whole |= (sizes[lane] >= op.width) << lane
    serve_load(m, as_piece(m, op, OpKind.LOAD, op.width), m.scratch, whole)
    tail = cast(Array[U32], cast(int, m.scratch) + 4 * PLANE_BYTES)
    for lane in lanes(mask & ~whole):
        piece = as_piece(m, op, OpKind.LOAD, 1)
        for byte in range(sizes[lane]):
            serve_load(m, piece, tail, 1 << lane)
            piece.flags |= Flag.QUIET
            m.scratch[(byte >> 2) * 32 + lane] |= tail[lane] << (8 * (byte & 3))
            m.request.addresses[lane] += 1
    for lane in range(32):
        m.request.addresses[lane] = generic((plane(registers, op, 2)[lane] + op.target) & LOW_WORD)
    serve_store(m, as_piece(m, op, OpKind.STORE, op.width), m.scratch, mask)


def transfer(
    m: Machine, kind: int, width: int, count: int, addresses: Array[int], owners: Array[int], data: int
) -> None:
    """Load or store `count` pieces for the op that Python is running, 32 to a request."""
    piece = as_piece(m, m.op, kind, width)
    for request in range((count + 31) >> 5):
        first = 32 * request
        mask = (1 << min(count - first, 32)) - 1
        for lane in lanes(mask):
            m.request.addresses[lane], m.request.owners[lane] = addresses[first + lane], owners[first + lane] & 31
            move_lane(m, piece, m.scratch, lane, data + (first + lane) * width, DATA, 0)
        if kind == OpKind.STORE:
            serve_store(m, piece, m.scratch, mask)
        else:
            serve_load(m, piece, m.scratch, mask)
            for lane in lanes(mask):
                move_lane(m, piece, m.scratch, lane, data + (first + lane) * width, DATA, 1)
                if piece.channel and m.watching:
                    require_fence(m, addresses[first + lane], width, owners[first + lane] & 31)
    for lane in range(32):
        m.request.owners[lane] = lane
