"""What each load, store and atomic of the PTX asks of the memory system, in the average block."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import prod

import numpy as np

from ...compiler.sass import MachineInstruction
from ...ptx.syntax import Instruction
from ...simulator.core.codes import Access as Kind
from ...simulator.core.codes import Space
from . import caches, requests
from .caches import TAG_SHIFT, Room, Sharing, Touches
from .requests import LINE, SECTOR, count, distinct
from .sampling import Block, Sample

_PAST_L1 = {"cg", "cv", "volatile", "relaxed", "acquire", "bulk"}
_SLICE_BYTES = 512  # neighbouring bytes that one slice of L2 holds
_Key = tuple[int, int, int]  # an op, an array's tag and a kind of access


@dataclass
class Traffic:
    """Amounts that add up over requests."""

    requests: float = 0
    wavefronts: float = 0
    ideal_wavefronts: float = 0
    sectors: float = 0
    ideal_sectors: float = 0
    new_sectors: float = 0  # that the block had not touched before
    l2_sectors: float = 0  # for an atomic, its updates: lanes with one address take one each
    l2_lines: float = 0
    dram_bytes: float = 0
    dram_lines: float = 0
    l2_waits: float = 0  # requests that wait at least for L2
    dram_waits: float = 0
    repeats: float = 0  # of an atomic: the most lanes with one address, less one


AMOUNTS = [field.name for field in fields(Traffic)]


@dataclass
class Access(Traffic):
    space: Space = Space.LOCAL
    kind: Kind = Kind.READ
    line: int = 0
    ptx: Instruction | None = None  # None for a spill
    array: str = "spilled registers"
    stride: int = 0  # bytes between neighbouring lanes, or 0 if that varies
    busiest_warp: float = 0  # the share of the requests that the block's busiest warp makes
    reads_of_each_byte: float = 1  # over the launch, by all loads of the array
    hottest_sector: float = 0  # atomic updates over the launch
    hottest_slice: float = 0
    is_swap_loop: bool = False

    @property
    def has_own_layout(self) -> bool:
        """Whether the user chose each lane's address, as against a copy engine or a fragment's layout."""
        return self.ptx is not None and self.ptx.name != "wmma" and "bulk" not in self.ptx.modifiers


def width_of(instruction: MachineInstruction) -> int:
    """The bytes that each lane moves, or 4 if fewer."""
    return next((bits // 8 for bits in (64, 128) if str(bits) in instruction.opcode.split(".")), 4)


class Survey:
    """The accesses of a sample. `code` has the machine instructions of each line of PTX."""

    def __init__(self, sample: Sample, code: Mapping[int, Sequence[MachineInstruction]], room: Room, l1s: int) -> None:
        self._sample, self._code, self._room = sample, code, room
        self._total = prod(sample.call.geometry.grid)
        touches = [self._touches(block) for block in sample.blocks]
        self._sharing = self._share(touches, l1s)
        self._accesses: dict[_Key, Access] = {}
        self._updates: dict[int, list[tuple[Block, np.ndarray, float]]] = defaultdict(list)  # atomics, by tag
        for block, touched in zip(sample.blocks, touches):
            self._add(block, touched)
        for tag, shared in self._sharing.items():
            own = [access for key, access in self._accesses.items() if key[1] == tag]
            read = sum(each.ideal_sectors for each in own if each.kind == Kind.READ) * SECTOR * self._total
            hottest = [self._hottest(tag, size) for size in (SECTOR, _SLICE_BYTES)]
            for access in own:
                access.reads_of_each_byte = read / shared.extent
                access.hottest_sector, access.hottest_slice = hottest if access.kind == Kind.ATOMIC else (0, 0)
        self.accesses = list(self._accesses.values())

    def _ptx(self, pc: int) -> Instruction:
        return self._sample.program.origins[pc].instruction

    def _touches(self, block: Block) -> Touches:
        """Of global and local memory, which share the caches."""
        rows, is_local = block.rows, block.spaces == Space.LOCAL
        cached = np.flatnonzero(is_local | (block.spaces == Space.GLOBAL))
        offsets, is_local = block.offsets[cached], is_local[cached]
        offsets[is_local] = requests.local_offsets(offsets[is_local], rows["warp"][cached][is_local])
        sectors = distinct(offsets // SECTOR)
        named = np.where(sectors >= 0, sectors + (rows["tag"][cached, None] << TAG_SHIFT), -1)
        touches = Touches(named, caches.request_times(rows["phase"][cached], rows["warp"][cached]))
        touches.requests = cached[touches.requests]
        return touches

    def _share(self, touches: Sequence[Touches], l1s: int) -> dict[int, Sharing]:
        sample = self._sample
        wanted: dict[int, float] = defaultdict(float)
        spans: dict[int, list[int]] = defaultdict(list)
        for block, touched in zip(sample.blocks, touches):
            tags, scales = touched.sectors >> TAG_SHIFT, block.scales[block.rows["pc"][touched.requests]]
            for tag in np.unique(block.rows["tag"][block.spaces == Space.GLOBAL]).tolist():
                wanted[tag] += (touched.dram_bytes * scales)[tags == tag].sum() * block.weight * self._total
                spans[tag] += touched.sectors[tags == tag][[0, -1]].tolist()
        extents = {tag: float(sample.array_bytes[tag]) for tag in wanted}
        if len(sample.blocks) > 8:  # enough to see that a launch keeps to one part of an array
            extents = {tag: min(size, 1.1 * SECTOR * (np.ptp(spans[tag]) + 1)) for tag, size in extents.items()}
        own = next(touched for block, touched in zip(sample.blocks, touches) if block is sample.typical)
        neighbours = {distance: self._touches(block).footprint for distance, block in sample.neighbours.items()}
        return caches.sharing(wanted, extents, own.footprint, neighbours, 1 / min(l1s, self._total), self._room)

    def _groups(self, block: Block) -> Iterator[tuple[_Key, np.ndarray]]:
        rows = block.rows
        order = np.lexsort((rows["access"], rows["tag"], rows["pc"]))
        keys = np.stack([rows[name][order] for name in ("pc", "tag", "access")], axis=1)
        starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))
        return zip(map(tuple, keys[starts].tolist()), np.split(order, starts[1:]))

    def _add(self, block: Block, touches: Touches) -> None:
        amounts, scales = self._cache_amounts(block, touches), block.scales * block.weight
        warps = block.rows["warp"]
        busiest = np.bincount(warps, minlength=1).argmax()
        for key, rows in self._groups(block):
            pc, tag, kind = key
            if key not in self._accesses:
                array, names = self._sample.names.array(tag, pc), self._sample.names
                self._accesses[key] = Access(
                    space=Space(block.spaces[rows[0]]), kind=Kind(kind), line=names.line(pc), ptx=self._ptx(pc),
                    array=array.name if array else "memory", stride=requests.usual_stride(block.offsets[rows]),
                )  # fmt: skip
            access = self._accesses[key]
            own = {name: amount[rows] for name, amount in amounts.items()} | {"requests": np.ones(len(rows))}
            for name, amount in (own | self._lane_amounts(access, block, rows, own)).items():
                setattr(access, name, getattr(access, name) + float(amount.sum() * scales[pc]))
            if block is self._sample.typical and not (block.scales[pc] > 1 and np.ptp(warps[rows])):
                access.busiest_warp = float(np.mean(warps[rows] == busiest))

    def _cache_amounts(self, block: Block, touches: Touches) -> dict[str, np.ndarray]:
        """By request."""
        rows, room, request = block.rows, self._room, touches.requests
        tags, tag_of_row = np.unique(rows["tag"], return_inverse=True)
        private = Sharing(0, 0, 0)  # local memory starts its life in the caches
        shared = [self._sharing.get(tag, private) for tag in tags.tolist()]
        from_l2, from_dram, unshared = np.array(
            [(each.from_l2, each.from_dram, 1 if each is private else each.from_dram) for each in shared]
        ).reshape(-1, 3)[tag_of_row[request]].T  # fmt: skip
        pcs, pc_of_row = np.unique(rows["pc"], return_inverse=True)
        passes_l1 = np.array([not _PAST_L1.isdisjoint(self._ptx(pc).modifiers) for pc in pcs.tolist()], bool)
        passes_l1 = (passes_l1[pc_of_row] | (rows["access"] != Kind.READ))[request]

        is_first = touches.is_first
        crowded_out = caches.miss_chance(touches.bytes_between * room.l1_blocks, room.l1_bytes)
        l1 = np.maximum(np.where(is_first, from_l2, crowded_out), passes_l1)
        own_share = unshared[is_first].mean() if is_first.any() else 0
        evicted = caches.miss_chance(touches.bytes_between * own_share * room.l2_blocks, room.l2_bytes) * ~is_first
        # A sector that is read and then written crosses to DRAM and back.
        writes = rows["access"][request] != Kind.READ
        first_write = np.zeros(len(request), bool)
        first_write[writes] = np.diff(touches.sectors[writes], prepend=-1) != 0
        written_back = (first_write & ~is_first) | (first_write & (rows["access"][request] == Kind.ATOMIC))
        dram_bytes = from_dram * (touches.dram_bytes + SECTOR * written_back) + unshared * evicted * l1 * SECTOR

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(request, values, len(rows))

        def worst(values: np.ndarray) -> np.ndarray:
            found = np.zeros(len(rows))
            np.maximum.at(found, request, values)
            return found

        # Blocks that start together all wait for what any of them fetches.
        cold = room.first_wave * (block.spaces[request] == Space.GLOBAL)
        wait_l2, wait_dram = (np.maximum(each, cold) * touches.is_on_its_way for each in (from_l2, from_dram))
        return {
            "sectors": total(np.ones(len(request))),
            "new_sectors": total(is_first),
            "l2_sectors": total(l1),
            "dram_bytes": total(dram_bytes),
            "dram_lines": total(from_dram * touches.opens(LINE)),
            "l2_waits": worst(np.maximum(l1, wait_l2)),
            "dram_waits": worst(np.maximum(wait_dram, unshared * evicted)),
        }

    def _lane_amounts(
        self, access: Access, block: Block, rows: np.ndarray, own: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """What depends on how one request's lanes lie."""
        assert access.ptx
        offsets, width = block.offsets[rows], int(block.rows["width"][rows[0]])
        code = self._code.get(access.ptx.ptx_line, ())
        if access.kind == Kind.ATOMIC:
            return self._atomic_amounts(access, block, rows, code)
        if access.space == Space.CONST:  # one address at a time
            return {"wavefronts": count(distinct(offsets)) - 1}
        if access.space == Space.SHARED:
            # The assembler merges neighbouring accesses into one, which then has all of their cost.
            merged = [width_of(each) for each in code if each.name in ("LDS", "STS", "LD", "ST")]
            width = max(merged, default=0) if access.ptx.name in ("ld", "st") else width
            if not width:
                return {"requests": np.zeros(1)}
            actual, ideal = requests.shared_wavefronts(offsets, width, access.kind == Kind.READ)
            return {"wavefronts": actual, "ideal_wavefronts": ideal}
        if access.space == Space.LOCAL:
            words = -(-width // 4)  # each lies in a line of its own
            lines = count(distinct(offsets // 4))
            sizes = {name: own[name] * words for name in ("sectors", "l2_sectors", "dram_bytes")}
            l2_lines = np.minimum(lines, own["l2_sectors"]) * words
            return sizes | {"wavefronts": np.maximum(lines / 4, 1) * words, "l2_lines": l2_lines}
        lines, useful = count(distinct(offsets // LINE)), count(distinct(offsets)) * width
        return {
            "wavefronts": requests.global_wavefronts(offsets, width, lines),
            "ideal_wavefronts": np.ceil(useful / LINE),
            "ideal_sectors": useful / SECTOR,
            "l2_lines": lines * own["l2_sectors"] / own["sectors"],
        }

    def _atomic_amounts(
        self, access: Access, block: Block, rows: np.ndarray, code: Sequence[MachineInstruction]
    ) -> dict[str, np.ndarray]:
        offsets, opcodes = block.offsets[rows], " ".join(each.opcode for each in code)
        if "VOTE" in opcodes or "POPC.INC" in opcodes:  # the lanes that share an address are added up first
            offsets = distinct(offsets)
        ordered, turns = requests.repeats(offsets)
        found = {"repeats": turns.max(axis=1) - 1, "ideal_wavefronts": np.ones(len(rows))}
        if access.space == Space.SHARED:
            access.is_swap_loop = "CAST" in opcodes
            return found | {"wavefronts": requests.deepest_bank(offsets // 4)}
        # In each turn, one update serves different words of a sector.
        updates = distinct(np.where(ordered >= 0, ordered // SECTOR * 64 + turns, -1))
        tag, pc = (int(block.rows[name][rows[0]]) for name in ("tag", "pc"))
        places = updates[updates >= 0] // 64 * SECTOR
        self._updates[tag].append((block, places, block.scales[pc]))
        return found | {"wavefronts": np.ones(len(rows)), "l2_sectors": count(updates)}

    def _hottest(self, tag: int, size: int) -> float:
        """The most atomic updates that any `size` bytes of an array get over the launch."""
        if not (updates := self._updates[tag]):
            return 0
        blocks = np.concatenate([np.full(len(places), block.index) for block, places, _ in updates])
        amounts = np.concatenate([np.full(len(places), scale * block.weight) for block, places, scale in updates])
        amounts *= self._total
        pieces = np.concatenate([places // size for _, places, _ in updates])
        _, piece = np.unique(pieces, return_inverse=True)
        first, last = np.full(piece.max() + 1, self._total), np.zeros(piece.max() + 1, int)
        np.minimum.at(first, piece, blocks)
        np.maximum.at(last, piece, blocks)
        # What only one block of the sample updates is taken to be that block's own.
        common = np.bincount(piece, amounts)[first < last].max(initial=0)
        return float(max(common, amounts.sum() / -(-self._sharing[tag].extent // size)))
