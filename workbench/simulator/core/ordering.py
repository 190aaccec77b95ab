"""Happens-before.

The clock `now` ticks at every synchronisation, and each access is stamped with it. `__syncthreads` and a whole warp's
`__syncwarp` just record the time. Every other kind of ordering passes on a node of a graph of facts, which costs the
same however many threads a thread has heard from; asking what a thread knows searches back from its node.

Say thread A stores to x, fences and sets a flag, and thread B reads the flag, fences and loads x. A's `fence` makes a
node with the fact "what A did before now is complete". `write_flag` files it under the flag's address, `read_flag`
gives it to B as observed, and B's fence makes it known. B's load finds A's stamp on x, and `knows` finds the fact.
"""

from typing import cast

from ..native import Array, inline, lanes, lowest, memcpy, outline, size_of
from .basics import allocate_shadow, mix, release_shadow
from .codes import ALL_LANES, Channel, Flag, Shortcut
from .machine_state import Machine
from .state import Block, Node, Op, Release, Turn, Warp

LAST_TIME = (1 << 31) - 2
BUCKETS = 1 << 14
NODE_TABLES = 5
LONG_SEARCH = 64
NARROW_SCOPES = Flag.BLOCK_SCOPE | Flag.CLUSTER_SCOPE
COMMIT_RING = 32  # `wait_group` can leave up to this many groups pending
COMMIT_BYTES = 8 * 3 * 32 * (COMMIT_RING + 1)


@inline
def tick(m: Machine) -> int:
    if m.checker.now < LAST_TIME:
        m.checker.now += 1
    else:
        m.watching = 0
    return m.checker.now


@inline
def source_of(block_index: int, warp_index: int, channel: int) -> int:
    """A number for whose accesses a fact is about."""
    if channel == Channel.WGMMA:
        warp_index &= ~3  # one warp's wait covers its warpgroup
    return (block_index * 32 + warp_index) * 8 + channel


@outline
def grown(m: Machine, table: int, size: int) -> int:
    """A table of twice the size with the same contents, or 0, which ends the search for races."""
    larger = allocate_shadow(m, 2 * size)
    if not larger:
        m.watching = 0
    elif table:
        memcpy(larger, table, size)
        release_shadow(m, table)
    return larger


@outline
def begin_turn(m: Machine, block: Block) -> None:
    """Note which block runs from now on, so that a stamp's time also names its block."""
    block.resumed = tick(m)
    if m.checker.turn_count == m.checker.turn_capacity:
        capacity = max(m.checker.turn_capacity, 256)
        turns = grown(m, cast(int, m.checker.turns), capacity * size_of(Turn))
        if not turns:
            return
        m.checker.turns, m.checker.turn_capacity = cast(Array[Turn], turns), 2 * capacity
    turn = m.checker.turns[m.checker.turn_count]
    turn.time, turn.block = m.checker.now, block.index
    m.checker.turn_count += 1


@outline
def block_at(m: Machine, time: int) -> int:
    low, high = 0, m.checker.turn_count
    while high - low > 1:
        middle = (low + high) >> 1
        if m.checker.turns[middle].time <= time:
            low = middle
        else:
            high = middle
    return m.checker.turns[low].block


@outline
def add_fact(m: Machine, source: int, mask: int, before: int, left: int, right: int) -> int:
    if m.facts.node_count >= m.facts.node_capacity:
        capacity = max(m.facts.node_capacity, 256)
        nodes = grown(m, cast(int, m.facts.nodes), capacity * size_of(Node))
        if not nodes:
            return 0
        m.facts.nodes, m.facts.node_capacity = cast(Array[Node], nodes), 2 * capacity
    node = m.facts.nodes[m.facts.node_count]
    node.source, node.lanes, node.before, node.left, node.right, node.search = source, mask, before, left, right, 0
    node.latest = max(before, max(m.facts.nodes[left].latest, m.facts.nodes[right].latest))
    m.facts.node_count += 1
    return m.facts.node_count - 1


@outline
def join(m: Machine, a: int, b: int) -> int:
    """A node that knows what both do. Node 0 knows nothing."""
    older, newer = min(a, b), max(a, b)
    if not older or older == newer or m.facts.nodes[newer].left == older or m.facts.nodes[newer].right == older:
        return newer
    last = m.facts.nodes[m.facts.last_join]
    if last.left != older or last.right != newer:  # the lanes of a warp mostly ask the same
        m.facts.last_join = add_fact(m, 0, 0, 0, older, newer)
    return m.facts.last_join


@outline
def join_lanes(m: Machine, nodes: Array[int], mask: int, joined: int) -> int:
    previous = 0
    for lane in lanes(mask):
        if nodes[lane] != previous:
            previous = nodes[lane]
            joined = join(m, joined, max(previous, -previous))
    return joined


@outline
def teach(m: Machine, nodes: Array[int], mask: int, node: int) -> None:
    """Join a node to those of some lanes."""
    for lane in lanes(mask):
        nodes[lane] = join(m, nodes[lane], node)


@outline
def learn(m: Machine, block: Block, warp: Warp, mask: int, node: int) -> None:
    if node:
        block.informed = 1
        teach(m, warp.known, mask, node)


@outline
def hear(m: Machine, block: Block, warp: Warp, op: Op, mask: int, node: int) -> None:
    """What a flag or an mbarrier tells is known at once if the op acquires, and otherwise after the next fence."""
    if node:
        block.informed = 1
        teach(m, warp.known if op.flags & Flag.ACQUIRE else warp.observed, mask, node)


@outline
def with_barriers(m: Machine, block: Block, warp: Warp, node: int) -> int:
    """A node that also knows what the latest __syncthreads and __syncwarp have ordered."""
    if block.phase:
        node = add_fact(m, source_of(block.index, 0, Channel.WHOLE_BLOCK), ALL_LANES, block.synced, node, 0)
    if warp.synced > block.synced:
        node = add_fact(m, source_of(block.index, warp.index, Channel.PLAIN), ALL_LANES, warp.synced, node, 0)
    return node


@outline
def snapshot(m: Machine, block: Block, warp: Warp, mask: int) -> int:
    """A node for everything that happened before this point in these lanes."""
    node = with_barriers(m, block, warp, join_lanes(m, warp.known, mask, 0))
    return add_fact(m, source_of(block.index, warp.index, Channel.PLAIN), mask, tick(m), node, 0)


@inline
def nodes_of(warp: Warp, table: int) -> Array[int]:
    """`known`, `observed`, `block_release`, `device_release` or `cluster_release`, which lie one after another."""
    return cast(Array[int], cast(int, warp.known) + 8 * 32 * table)


@outline
def pool_knowledge(m: Machine, block: Block, first_warp: int, end_warp: int) -> None:
    """Threads that meet share what they know, and what they have fenced: one may then raise the flag for all."""
    for table in range(NODE_TABLES - (m.grid.cluster_size == 1)):
        pooled = 0
        for index in range(first_warp, end_warp):
            pooled = join_lanes(m, nodes_of(block.warps[index], table), block.warps[index].pooling, pooled)
        for index in range(first_warp, end_warp if pooled else 0):
            nodes = nodes_of(block.warps[index], table)
            for lane in lanes(block.warps[index].pooling):
                nodes[lane] = pooled


@outline
def synchronise_lanes(m: Machine, block: Block, warp: Warp, mask: int) -> None:
    if mask == warp.alive:
        warp.synced = tick(m)
    else:
        learn(m, block, warp, mask & -mask, snapshot(m, block, warp, mask))
    if block.informed:
        warp.pooling = mask
        pool_knowledge(m, block, warp.index, warp.index + 1)


@outline
def fence(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    block.informed = 1
    for lane in lanes(mask if op.flags & Flag.ACQUIRE else 0):
        warp.known[lane], warp.observed[lane] = join(m, warp.known[lane], warp.observed[lane]), 0
    if not (op.flags & Flag.RELEASE):
        return
    warp.fenced |= mask
    source, time, known, node = source_of(block.index, warp.index, Channel.PLAIN), tick(m), -1, 0
    for lane in lanes(mask):
        if warp.known[lane] != known:
            known = warp.known[lane]
            node = add_fact(m, source, mask, time, with_barriers(m, block, warp, known), 0)
        warp.block_release[lane] = -node  # see `own_part`
        if not (op.flags & Flag.BLOCK_SCOPE):
            warp.cluster_release[lane] = -node
        if not (op.flags & NARROW_SCOPES):
            warp.device_release[lane] = -node


@outline
def own_part(m: Machine, releases: Array[int], lane: int) -> int:
    """Lanes that fence together share one node, negated. Until they meet, each publishes only its own part."""
    if releases[lane] < 0:
        node = m.facts.nodes[-releases[lane]]
        releases[lane] = add_fact(m, node.source, 1 << lane, node.before, node.left, 0)
    return releases[lane]


@inline
def release_slot(releases: Array[Release], capacity: int, address: int) -> Release:
    slot = mix(address) & (capacity - 1)
    while releases[slot].address and releases[slot].address != address:
        slot = (slot + 1) & (capacity - 1)
    return releases[slot]


@outline
def make_room_for_release(m: Machine) -> bool:
    if 2 * m.facts.release_count < m.facts.release_capacity:
        return True
    capacity = max(2 * m.facts.release_capacity, 256)
    releases = cast(Array[Release], grown(m, 0, capacity // 2 * size_of(Release)))
    if not releases:
        return False
    for slot in range(m.facts.release_capacity):
        old = m.facts.releases[slot]
        if old.address:
            memcpy(release_slot(releases, capacity, old.address), old, size_of(Release))
    release_shadow(m, cast(int, m.facts.releases))
    m.facts.releases, m.facts.release_capacity = releases, capacity
    return True


@inline
def told_by(m: Machine, address: int, group: int) -> int:
    release = release_slot(m.facts.releases, m.facts.release_capacity, address)
    return join(m, release.device_wide, release.block_wide if release.block == group else 0)


@outline
def read_flag(m: Machine, block: Block, warp: Warp, op: Op, lane: int, address: int) -> None:
    """A volatile or atomic read hears what the writer knew at its last fence."""
    if not m.facts.release_count:
        return
    node = told_by(m, address, block.index)
    if m.grid.cluster_size > 1:
        node = join(m, node, told_by(m, ~address, block.cluster.number))
    hear(m, block, warp, op, 1 << lane, node)


@inline
def publish(m: Machine, address: int, group: int, group_wide: int, device_wide: int, updates: int) -> bool:
    """A store replaces what the flag tells its readers. An atomic update adds to it."""
    if (not group_wide and (updates or not m.facts.release_count)) or not make_room_for_release(m):
        return False
    release = release_slot(m.facts.releases, m.facts.release_capacity, address)
    if not release.address:
        if not group_wide:
            return False
        release.address = address
        m.facts.release_count += 1
    if not updates:
        release.device_wide = 0
    if not updates or release.block != group:
        release.block_wide = 0
    release.block, release.device_wide = group, join(m, release.device_wide, device_wide)
    if group_wide != device_wide:
        release.block_wide = join(m, release.block_wide, group_wide)
    return True


@outline
def write_flag(
    m: Machine, block: Block, warp: Warp, op: Op, lane: int, address: int, updates: int, shared: int
) -> None:
    """What the flag tells the writer's cluster is filed apart, under the complement of its address."""
    is_one = warp.block_release[lane] == warp.device_release[lane]
    block_wide = own_part(m, warp.block_release, lane)
    if is_one:
        warp.device_release[lane] = block_wide
    device_wide = own_part(m, warp.device_release, lane)
    if op.flags & Flag.RELEASE:
        block_wide = snapshot(m, block, warp, 1 << lane)
        if not (op.flags & NARROW_SCOPES):
            device_wide = block_wide
    if publish(m, address, block.index, block_wide, 0 if shared else device_wide, updates):
        m.facts.published |= not shared
    if m.grid.cluster_size > 1:
        releases = op.flags & Flag.RELEASE and not (op.flags & Flag.BLOCK_SCOPE)
        cluster_wide = block_wide if releases else own_part(m, warp.cluster_release, lane)
        publish(m, ~address, block.cluster.number, cluster_wide, 0, updates)


@inline
def commit_ring(warp: Warp, channel: int, lane: int) -> Array[int]:
    """A count, then the times of the latest commits."""
    return cast(Array[int], cast(int, warp.commits) + 8 * ((channel - 1) * 32 + lane) * (COMMIT_RING + 1))


@outline
def commit_group(m: Machine, warp: Warp, op: Op, mask: int) -> None:
    time = tick(m)
    if op.channel == Channel.WGMMA:
        warp.wgmma_committed, warp.wgmma_wait_pc = time, 0
    for lane in lanes(mask):
        ring = commit_ring(warp, op.channel, lane)
        ring[1 + ring[0] % COMMIT_RING] = time
        ring[0] += 1


@inline
def finished_before(warp: Warp, op: Op, lane: int) -> int:
    ring = commit_ring(warp, min(op.channel, Channel.BULK_GROUP), lane)
    return ring[1 + (ring[0] - 1 - op.mode) % COMMIT_RING] if ring[0] > op.mode else 0


@outline
def wait_group(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    """All but the latest `op.mode` groups are now complete."""
    if op.channel == Channel.WGMMA:
        warp.wgmma_wait_pc = op.pc
    while mask:
        before, alike = finished_before(warp, op, lowest(mask)), 0
        for lane in lanes(mask):
            alike |= (finished_before(warp, op, lane) == before) << lane
        mask &= ~alike
        if before:
            node = add_fact(m, source_of(block.index, warp.index, op.channel), alike, before, 0, 0)
            if op.channel == Channel.BULK_GROUP:
                node = add_fact(m, source_of(block.index, warp.index, Channel.BULK_GROUP_READ), alike, before, node, 0)
            learn(m, block, warp, alike, node)


@inline
def found(m: Machine, source: int, mask: int, time: int) -> int:
    """A node that the search has reached and whose fact covers an access, or 0."""
    index = m.search.buckets[mix(source) % BUCKETS]
    if index >= m.facts.node_count or m.facts.nodes[index].search != m.search.number:
        return 0
    while index:
        node = m.facts.nodes[index]
        if node.source == source and node.lanes & mask and node.before > time:
            return index
        index = node.next
    return 0


@outline
def reach(m: Machine, index: int) -> None:
    """Index a node's fact, and put the node on the frontier."""
    node = m.facts.nodes[index]
    if not index or node.search == m.search.number:
        return
    node.next = 0
    if node.lanes:
        bucket = mix(node.source) % BUCKETS
        head = m.search.buckets[bucket]
        is_current = head < m.facts.node_count and m.facts.nodes[head].search == m.search.number
        if is_current and m.facts.nodes[head].lanes and mix(m.facts.nodes[head].source) % BUCKETS == bucket:
            node.next = head
        m.search.buckets[bucket] = index
    node.search, node.next_waiting, m.search.frontier = m.search.number, m.search.frontier, index


@outline
def knows(m: Machine, root: int, source: int, mask: int, time: int, other_source: int) -> bool:
    """Whether `root` holds a fact, from either source, that covers an access.

    The search stays open for the next question about the same root, and never looks behind a node that is too old.
    """
    if not root or m.facts.nodes[root].latest <= time:
        return False
    if root != m.search.root:
        m.search.number, m.search.root, m.search.frontier, m.search.too_old, m.search.too_old_for = (
            m.search.number + 1,
            root,
            0,
            0,
            0,
        )
        reach(m, root)
    steps, answer = 0, max(found(m, source, mask, time), found(m, other_source, mask, time))
    while not answer:
        if not m.search.frontier and m.search.too_old_for > time:
            m.search.frontier, m.search.too_old, m.search.too_old_for = m.search.too_old, 0, 0
        index, m.search.frontier = m.search.frontier, 0
        if not index:
            return False
        while index:
            node = m.facts.nodes[index]
            following = node.next_waiting
            if node.latest > time:
                reach(m, node.left)
                reach(m, node.right)
            else:
                node.next_waiting, m.search.too_old, m.search.too_old_for = (
                    m.search.too_old,
                    index,
                    max(m.search.too_old_for, node.latest),
                )
            index = following
        steps, answer = steps + 1, max(found(m, source, mask, time), found(m, other_source, mask, time))
    if steps > LONG_SEARCH and m.shortcuts & Shortcut.NEARER_FACTS:
        # Threads that hear from this one will ask the same, so repeat the fact next to the root.
        fact = m.facts.nodes[answer]
        shortcut = add_fact(m, fact.source, fact.lanes, fact.before, m.facts.nodes[root].left, 0)
        if shortcut:
            m.facts.nodes[root].left = shortcut
    return True
