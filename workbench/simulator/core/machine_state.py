"""The machine: all the state of a running launch, with a record for each concern."""

from __future__ import annotations

from ..native import U32, Array, Embedded, Struct
from .state import (
    Block,
    Callee,
    Cluster,
    Deferred,
    EventRecord,
    Logged,
    Node,
    Op,
    Region,
    RegionTable,
    Release,
    Tally,
    TapeRecord,
    Traffic,
    Turn,
    Warp,
)


class KernelCode(Struct):
    """The decoded kernel, and what each of its threads needs. The core only reads it."""

    code: Array[Op]
    entry: int
    code_size: int  # in ops; the kernel's own come last
    callees: Array[Callee]
    callee_count: int
    plane_count: int
    preset: int  # the last planes of each warp: literals, parameters and special registers
    preset_bytes: int
    frame_size: int
    taints_at: int  # where in a frame the taints of its bytes start, or 0 (see `undefined`)
    shared_size: int
    has_shared: int  # it names some shared variable
    has_block_atomics: int  # of block or cluster scope
    has_cluster_barrier: int
    has_groups: int  # commit_groups or wait_groups


class Grid(Struct):
    """The launch's blocks and clusters, and how far `scheduler` has got with them."""

    size_x: int
    size_y: int
    threads: int  # in each block
    warp_count: int
    cluster_x: int  # the blocks in a cluster, along each axis and in all
    cluster_y: int
    cluster_z: int
    cluster_size: int
    chosen: Array[int]  # the clusters to run, or null for all
    cluster_count: int
    started: int
    finished: int
    residents: Cluster  # a list of those that have started and not finished
    resident_count: int
    most_resident: int
    spares: Cluster  # a list of finished ones, whose memory the next will use
    newest: int  # the cluster that has just started, until it first gives way
    starved: int  # blocks deadlocked while others could not start


class MemoryRequest(Struct):
    """The access that `memory` is serving for a warp."""

    addresses: Array[int]  # for each lane
    owners: Array[int]  # the lane that each is attributed to
    mapped: Region  # stands for an array of another block
    piece_op: Op  # stands for one step of a copy


class RaceChecker(Struct):
    """The clock that accesses are stamped with, and the budget for `shadow` memory."""

    now: int
    turns: Array[Turn]
    turn_count: int
    turn_capacity: int
    shadow_bytes: int
    most_shadow_bytes: int
    shadow_full: int


class Facts(Struct):
    """The graph of what happened before what (see `ordering`)."""

    nodes: Array[Node]
    node_count: int
    node_capacity: int
    last_join: int
    releases: Array[Release]  # a hash table, by address
    release_count: int
    release_capacity: int
    published: int  # some node can be reached from global memory
    proxied: int  # a node for all that came before a proxy fence (see `proxies`)


class Search(Struct):
    """A walk back through the facts, which stays open for the next question about the same node."""

    number: int
    root: int
    frontier: int  # a list of the nodes whose parents are yet to be reached
    too_old: int  # a list of those set aside
    too_old_for: int  # the latest time that any of those covers
    buckets: Array[int]  # a hash table of the nodes reached, by source


class DeferredReads(Struct):
    """The running block's reads of shared memory that `watching` has yet to record."""

    reads: Array[Deferred]
    words: Array[U32]  # a plane for each
    count: int
    granules: int  # a bit for each 512 bytes that any touches
    addresses: Array[int]  # these two stand in for the request's, while the reads are recorded
    owners: Array[int]


class Step(Struct):
    warp: Warp
    op: Op  # null at the end of a round
    mask: int
    offsets: Array[U32]  # in shared memory


class Routine(Struct):
    """What a block did from one barrier to a later one (see `routines`)."""

    barrier: Op
    next: Routine
    first_step: int
    end_step: int
    barriers: int  # that it passed
    instructions: int
    start: int  # the stretch of shared memory that it touched
    end: int
    before: int  # the addresses of copies of its steady registers
    after: int
    first_warp: Warp  # the warps that opened those two barriers, and their `loops_left`
    first_loops: int
    last_warp: Warp
    last_loops: int


class Routines(Struct):
    known: Routine  # a list
    steps: Array[Step]  # of them all
    step_count: int
    opened: Op  # a steady barrier that the running warp has just opened
    learning: Routine
    playing: Routine
    # Of either:
    began: int  # the count of instructions at its start
    step: int
    rounds: int


class Recorder(Struct):
    """What a trace counts and logs (see `traffic`)."""

    tallies: Array[Tally]
    traffic: Array[Traffic]
    requests: int
    log: Array[Logged]
    log_count: int
    log_room: int  # in elements
    log_full: int
    blocks_interact: int  # one touched an element that another had written


class Chunk(Struct):
    """The header of some bytes that the core has allocated for itself."""

    previous: Chunk
    next: Chunk
    size: int
    padding: int


class Machine(Struct):
    status: int
    checking: int
    watching: int  # races are still being looked for
    tracing: int
    shortcuts: int
    instructions: int
    pause_at: int
    slept: int
    changes: int  # rises whenever memory changes

    block: Block  # what is running
    warp: Warp
    op: Op  # what Python is asked to do, and for which lanes
    op_lanes: int
    scratch: Array[U32]  # planes for any op to use while it runs
    chunks: Chunk
    events: Array[EventRecord]  # a hash table
    event_count: int
    tape: TapeRecord  # in a replay

    kernel: Embedded[KernelCode]
    grid: Embedded[Grid]
    memory: RegionTable
    request: Embedded[MemoryRequest]
    checker: Embedded[RaceChecker]
    facts: Embedded[Facts]
    search: Embedded[Search]
    deferred: Embedded[DeferredReads]
    routines: Embedded[Routines]
    recorder: Embedded[Recorder]
