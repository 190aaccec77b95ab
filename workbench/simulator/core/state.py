"""The records that make up a running launch. `machine_state` has the one that holds them all."""

from __future__ import annotations

from ..native import U8, U32, Array, Struct


class Op(Struct):
    """One decoded instruction."""

    kind: int  # an OpKind
    guard: int  # the lanes that run it are  registers[guard] ^ invert
    invert: int
    following: Op  # the next one to run, stepping over those that were hoisted or folded
    handler: int  # the address of an arithmetic function
    operands: Array[U32]  # byte offsets of planes
    target: int  # of a jump; for cp.async, the offset of its destination
    flags: int
    mode: int  # a Collective, Meet or Signal, or a count, by kind
    space: int
    offset: int  # added to the address
    width: int  # bytes accessed by each lane
    item: int  # bytes in each register moved: 1, 2 or 4
    unused: int  # a bit for each byte that a vector load drops: the compiler widens three loads into one of four
    overhang: int  # how many of those are at its end
    channel: int
    pc: int  # its own position


class Tally(Struct):
    """What one op did over the launch."""

    runs: int
    active_lanes: int
    atomics: int
    requests: int  # to global or shared memory
    requesting_lanes: int


class Traffic(Struct):
    """The requests of one op to one space in one direction."""

    requests: int
    units: int  # sectors or wavefronts
    ideal: int
    worst_waste: int
    worst_tag: int  # of the first lane's array, in the most wasteful request
    worst_stride: int  # bytes between its neighbouring lanes, or 0 if that varies


class Logged(Struct):
    tag: int
    address: int
    request: int
    block: int
    owner: int  # the block whose shared memory it is, and else the same
    thread: int
    pc: int
    phase: int
    shape: int  # width << 8 | Channel << 2 | Access
    refused: int  # the request's lanes whose access was bad, which have no rows


class TapeRow(Struct):
    time: int
    pc: int
    warp: int
    mask: int
    phase: int
    depth: int  # of calls: the lanes' own, or that of the frame which they access
    first_plane: int
    tag: int  # this and the rest are 0 unless it is an access
    width: int
    access: int
    peer: int  # 1 + the block whose shared memory it touched, if that is another


class TapeRecord(Struct):
    """See `simulator/tape.py`."""

    block: int
    warp: int  # -1 for all
    keeps: Array[U8]
    spaces: int  # a bit for each
    threads_left: int
    time: int
    rows: Array[TapeRow]
    row_count: int
    planes: int
    plane_count: int
    room: int
    is_full: int


class Callee(Struct):
    entry: int  # 0 if the launch cannot reach this function
    first_plane: int  # the planes to save, for a function that may call itself
    first_predicate: int
    end_plane: int
    saved_at: int  # where in its frame


class Page(Struct):
    """Who last touched each cell of 4 KB of memory."""

    shift: int  # a cell is 1 << shift bytes, as small as the narrowest access so far
    used: int  # a bit for each plane that exists
    planes: Array[int]  # each is an array of stamps, one for a cell


class Storage(Struct):
    """Bytes that one or more regions lie in."""

    host: int  # the host address of offset 0
    end: int  # the offset past its last byte
    spare: int  # if not 0, `host` is the caller's, and its bytes are copied here before they are stored to
    in_place: int  # the stores then go to the caller's bytes, and not to the copy
    copied: int  # the bytes before this offset are in the copy; `end` if none is needed
    present: Array[U8]  # for lazily fetched bytes, a flag for each chunk
    writable: int  # some pointer to it is not const. If none is, reads cannot race until it is `written`
    written: int
    pages: Array[Page]
    is_visited: int  # shared memory that another block of the cluster has touched
    is_tracked: int  # it has one of the next two
    written_flags: Array[U8]  # for each byte, whether anything has ever written it
    marks: Array[U32]  # for each byte,  (pc << MARK_SHIFT) | (1 << Access) | ...  of this launch
    marks_start: int  # the stretch that has any
    marks_end: int
    taints: int  # the address of one for each byte, or 0 (see `undefined`)


class Region(Struct):
    """The bytes of one array: what pointers that were derived from it may touch."""

    tag: int
    space: int
    low: int  # its first address
    size: int
    origin: int  # the address of offset 0 of its storage
    item: int  # bytes in an element
    run_starts: int  # in how many places a run of 32 words can start; 0 unless it is global memory, and all present
    storage: Storage
    writers: Array[int]  # in a trace, the last of each element of global memory
    overlapping: Region  # the next view of the same storage


class Hint(Struct):
    """The global region that an op touched last, and so is likely to touch next."""

    region: Region
    is_certain: int  # its address is derived from that array, even if it lands in a neighbouring view


class RegionTable(Struct):
    """How the core finds the region for an address."""

    tagged: Array[Region]
    hints: Array[Hint]  # for each op
    starts: Array[int]  # the first address of each global region that is known so far, in order
    regions: Array[int]  # those regions
    count: int
    ask: int  # the address of a function that sets `answer` to the region for an address
    wants_bytes: int  # it is to fetch the chunk of a storage at that address instead
    answer: Region
    asking_pc: int
    answer_low: int  # that op gets the same answer for the unknown addresses in this stretch
    answer_size: int


class Deferred(Struct):
    """A whole warp's read of shared memory. Each lane's address is `base` plus a word that is kept apart."""

    op: Op
    warp: Warp
    time: int
    warp_synced: int
    region: Region
    base: int


class Node(Struct):
    """A piece of knowledge: a fact, and all that two earlier nodes know.

    The fact is that what `lanes` of `source` did before the time `before` is complete.
    """

    source: int
    lanes: int
    before: int
    left: int
    right: int
    latest: int  # the greatest `before` here or in any ancestor
    search: int  # the search that last reached it
    next: int  # in that search's bucket
    next_waiting: int  # on that search's frontier


class Release(Struct):
    """What a thread learns by reading a flag."""

    address: int
    device_wide: int
    block_wide: int
    block: int  # the block for which `block_wide` holds, or the cluster (see `ordering.write_flag`)


class Turn(Struct):
    """From this time on, this block ran."""

    time: int
    block: int


class EventRecord(Struct):
    """Room for the fields of any event. `simulator/events.py` says which kinds have each, and what it means."""

    kind: int
    pc: int
    calls: Array[int]
    depth: int  # the number of calls
    block: int
    thread: int
    address: int
    tag: int
    count: int
    order: int
    certain: int
    access: int
    width: int
    other_pc: int
    other_block: int
    other_thread: int
    other_access: int
    apart: int
    lacks_only_fence: int
    elements: int
    mask: int
    other_mask: int
    waits: int
    waiters: int
    polled_global: int
    arrivals_expected: int
    arrivals_pending: int
    bytes_expected: int
    bytes_delivered: int
    source_tag: int
    source_offset: int


class Barrier(Struct):
    arrived: int  # threads, in whole warps
    expected: int  # 0 for the whole block
    pc: int  # of the first arrival
    thread: int
    voters: int
    votes: int
    knowledge: int


class MBarrier(Struct):
    address: int
    expected: int
    pending: int
    phase: int
    bytes_expected: int  # in this phase
    bytes_delivered: int
    unseen_bytes: int  # what the last phase expected, until a thread sees that it has ended
    spilled_bytes: int  # what then came on top
    expect_pc: int
    copy_pc: int
    gathered: int  # what the arrivals so far knew
    released: int  # the same, when the last phase ended


class Warp(Struct):
    # These are cleared for each block, and lie together so that a few stores do it.
    has_started: int  # until then, `pcs` is stale
    parked: int  # lanes at a barrier or a collective
    meeting: int  # those at a collective
    yielded: int  # lanes that have given up the rest of this turn
    long_turns: int  # turns in a row that ended because `loops_left` ran out
    tainted: int  # it has read something that another block might write, so a GPU might not fault where it does
    fenced: int  # lanes whose next volatile store is a flag
    polled_pc: int
    faulted: int  # lanes that a bad load gave zero
    refusals: int  # its bad accesses so far
    undefined: int  # lanes that hold what a shuffle took from an absent lane
    stored_lanes: int  # lanes that made its latest store or atomic
    left_lanes: int  # those that ended after it, and so may have gone past a barrier that others wait at

    stored_pc: int
    left_pc: int
    alive: int
    loops_left: int
    existing: int
    index: int
    registers: Array[U32]
    pcs: Array[U32]  # each lane's next op
    members: Array[U32]  # the mask that each passed to its collective
    gathering: Array[int]  # for each barrier, lanes whose warp has not all arrived
    waiting: Array[int]  # for each barrier, lanes that are counted
    changes_seen: int
    polled_address: int
    undefined_pc: int  # the shuffle behind `undefined`, its mask, and the absent lane
    undefined_mask: int
    absent_lane: int
    arrived: int  # lanes that have come to the cluster's barrier in this phase
    awaiting: int  # those that are parked there
    excused: int  # lanes whose phase has ended, so that their next wait passes
    pooling: int  # lanes that are about to share what they know
    synced: int  # the time of the last __syncwarp of all lanes
    wgmma_committed: int  # the time of the last wgmma.commit_group
    wgmma_wait_pc: int  # of the last wgmma.wait_group since, or 0
    converged: int  # the same, of any collective
    # A node for each lane:
    known: Array[int]  # all that happened before it
    observed: Array[int]  # what it has heard from flags, and will know after its next fence
    block_release: Array[int]  # what a flag that it raises would tell its block: all before its last fence
    device_release: Array[int]  # and other blocks
    cluster_release: Array[int]  # and those of its cluster
    commits: Array[int]  # times of its recent commit_groups


class Cluster(Struct):
    """Blocks that start and finish together. In a launch without clusters, each block is one."""

    number: int
    first: Block
    next: Cluster  # among the resident or the spare clusters
    # Its barrier:
    phase: int
    pending: int  # living threads that have yet to arrive
    gathered: int  # a node for what the arrivals so far have released
    attended: int  # and one for all that they had done, released or not
    released: int  # the same two, when the last phase ended
    finished: int
    fenced: int  # a node for what the arrivals had fenced: past the barrier, one may raise the flag for all
    # For `scheduler`, which gives each block a turn in a lap:
    laps: int
    polled_global: int  # in this lap
    changes_seen: int


class Block(Struct):
    index: int
    cluster: Cluster
    rank: int
    peer: Block  # of the next rank
    outlives: int  # a node for what the cluster had done before the last cluster barrier that it waited for
    warps: Array[Warp]
    live_warps: int
    turn: int  # the warp that is running
    shared: Storage
    frames: Array[int]  # local memory, for each call depth
    barriers: Array[Barrier]
    barriers_in_use: int  # a bit for each
    mbarriers: Array[MBarrier]
    mbarrier_count: int
    phase: int  # how many __syncthreads it has passed
    dropout: int  # 1 + the first thread to end after it had passed a barrier
    synced: int  # the time of the last __syncthreads
    began: int  # the time at which it started
    resumed: int  # the time since which no other block has run
    informed: int  # some thread knows a fact, so barriers have knowledge to share
    tainted: int  # some warp is
    polled_global: int  # it has read a flag in global memory, so another block may be able to release it
    read_global: int  # this round, it read something that another block might write
    busy: int  # this round, it did something other than wait
    rounds: int
    changes_seen: int
    idle_rounds: int  # since memory last changed
    waiting_rounds: int  # of those, the latest in a row in which it was not busy
    fingerprint: int  # a hash of its registers in an earlier idle round
    stuck: int
