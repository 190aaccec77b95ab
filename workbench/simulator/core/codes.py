"""The numbers that native code and Python agree on."""

from enum import IntEnum, IntFlag, auto

ALL_LANES = 0xFFFFFFFF
LOW_WORD = 0xFFFFFFFF
PLANE_BYTES = 128  # one 32-bit word for each lane

# A pointer to shared, parameter, local or constant memory is  (call depth << 54) | (tag << 40) | (BIAS + offset).
# The tag names the array that it was derived from, so an access is checked against that array alone; the bias keeps the
# tag intact under negative indices. A 32-bit shared address is  (variable << 24) | (SHARED_BIAS + offset).
# `mapa` adds  (rank + 1) << PEER_SHIFT  to a shared address, to name another block of the cluster.
# Global addresses fit in 48 bits and hold no tag. Each launch numbers its global arrays from TAG_COUNT.
TAG_SHIFT, DEPTH_SHIFT = 40, 54
TAG_COUNT = 1 << (DEPTH_SHIFT - TAG_SHIFT)
BIAS, SHARED_BIAS = 1 << 39, 1 << 23
SHARED_TAGS, PARAMETER_TAGS, LOCAL_TAGS, CONST_TAGS, END_OF_TAGS = 256, 512, 2048, 4096, 5120
PEER_SHIFT, PEER_BITS = 18, 5
PEER_FIELD = ((1 << PEER_BITS) - 1) << PEER_SHIFT
GRID_BARRIER_TAG = END_OF_TAGS  # the word of global memory at which grid.sync() counts blocks
NULL_PAGE = 1 << 32  # an address this close to 0 comes from a null pointer
REACH = 1 << 37  # a stray global address is put down to an array that is nearer than this
FUNCTION_BASE = (PARAMETER_TAGS << TAG_SHIFT) - (1 << 32)  # function n has the address FUNCTION_BASE + 16 * n

LOOPS_PER_TURN = 1024
ROUNDS_PER_VISIT = 256  # a block that reads flags gives way this often, even while it makes progress
MOST_DEPTH = 512
MOST_OPS = 1 << 19
MOST_EVENTS = 4096
MOST_DEFERRED = 4096  # reads of shared memory that the race checker has yet to record
MOST_MBARRIERS = 512
PYTHON_OP_COST = 4000  # against an instruction budget: about as long as that many ops of the core take
FETCH_SHIFT = 18  # lazily fetched arrays arrive 256 KB at a time
WRITER_BLOCK_SHIFT, WRITER_PC_SHIFT = 29, 10  # an element's last writer is  (block + 1) << 29 | pc << 10 | thread
MARK_SHIFT = 3  # a byte's mark has a bit for each Access, and above them the op that last wrote it, or else read it
NARROW_SHIFT = 32  # a fact whose lanes are shifted so far says nothing of stores to global memory
FRAME_HEADER = 16  # the bytes of a call frame that hold the call's position and the callee

# The planes that every kernel has, by number.
ZERO_PLANE, BLOCK_INDEX_PLANE, RANK_PLANE, FRAME_PLANE, CARRY_PLANE = 0, 4, 7, 8, 10
SINK_PLANE, SPARE_PLANE, FIXED_PLANES = 11, 15, 35


class OpKind(IntEnum):
    """What an op does."""

    ARITHMETIC = 0
    LOAD = auto()
    STORE = auto()
    JUMP = auto()
    LOOP = auto()  # the one backward jump of a loop
    ATOMIC = auto()
    COPY = auto()  # cp.async
    SWITCH = auto()
    CALL = auto()
    RETURN = auto()
    EXIT = auto()
    BARRIER = auto()
    CLUSTER_ARRIVE = auto()
    CLUSTER_WAIT = auto()
    COLLECTIVE = auto()
    ACTIVE_MASK = auto()
    FENCE = auto()
    PROXY_FENCE = auto()
    MBARRIER = auto()
    COMMIT = auto()
    WAIT = auto()
    CLOCK = auto()
    SLEEP = auto()
    NOTHING = auto()
    CHECK = auto()  # look for undefined values
    RECORD = auto()  # copy registers to the tape
    PYTHON = auto()


class Flag(IntFlag):
    SIGNED = auto()
    VOLATILE = auto()
    ATOMIC = auto()  # atom and red, or a relaxed, acquire or release access
    ACQUIRE = auto()
    RELEASE = auto()
    BLOCK_SCOPE = auto()
    CLUSTER_SCOPE = auto()
    OWN_SHARED = auto()  # it cannot reach the shared memory of another block
    NARROW_ARRIVAL = auto()  # an arrival on an mbarrier whose scope is only its own block
    GRID_BARRIER = auto()  # a block barrier that is part of grid.sync()
    POLLS = auto()  # a load that decides whether its loop goes on, or such a loop
    ENDLESS = auto()  # a polling loop that only another thread can end
    OVERWRITES = auto()  # an atomic that does not depend on the old value
    COMPARES = auto()  # compare-and-swap
    RESULT_USED = auto()  # a shuffle whose result is used without a test, or a store of what came of it
    USUAL = auto()  # a plain load or store of whole words, in global or shared memory
    ONE_WORD = auto()  # such an access, of four bytes
    OWN_WORD = auto()  # a usual access to shared memory that is worth trying in `own_words`
    STORED_SOON = auto()  # such a load, which is not worth deferring
    ADDS_INTEGERS = auto()  # an atomic add of one number
    ADDS_FLOATS = auto()  # of 32 bits
    RESULT_UNUSED = auto()  # an atomic whose thread cannot tell who came before it
    UNWATCHED = auto()  # a load that the compiler may have made up; it is checked where its value is kept
    QUIET = auto()  # no traffic to count or log
    INDEXED = auto()  # the address is  array + index * width:  the first two operands are the index and the array
    SIGNED_INDEX = auto()
    WIDE_INDEX = auto()  # of 64 bits
    STEADY = auto()  # it does the same in every block that has the same steady registers (see `routines`)
    REPEATED = auto()  # it does the same, but to other data
    HOISTED = auto()  # arithmetic that runs only when a block's registers are allocated


class Shortcut(IntFlag):
    """Ways to save time that must change no result or finding. With none of them, the simulator is in plain mode."""

    HOISTING = auto()  # arithmetic that is the same in every block runs once (decode/trimming.py)
    FOLDING = auto()  # the arithmetic of `array[i]` becomes part of its access
    RUNS = auto()  # a warp's neighbouring words of global memory move at once (whole_warps.py)
    TILES = auto()  # so do rows of a shared tile
    GATHERS = auto()  # and any other words of one array
    ROWS = auto()  # 32 neighbouring elements share one stamp (watching.py)
    DEFERRED_READS = auto()  # a read of shared memory is stamped only if no barrier comes first
    SKIMMING = auto()  # lanes that plainly do not race are stamped in a tight loop (races.py)
    BROADCASTS = auto()  # of lanes that read one address, only the first and last are stamped
    OWN_WORDS = auto()  # a shared word that no other thread has touched since the barrier is served in one step
    ROUTINES = auto()  # later blocks repeat only the work on data of a row of barriers (routines.py)
    SILENT_ATOMICS = auto()  # atomics that tell no thread anything are checked together, then applied (memory.py)
    TILE_PLANS = auto()  # the usual wmma and mma ops run in the core (tensor_cores.py)
    NEARER_FACTS = auto()  # a fact that took a long search is repeated where the search began (ordering.py)
    KEPT_TABLES = auto()  # a launch leaves its blank tables to the next (workspace.py)
    KEPT_PRESETS = auto()  # and its preset planes, if the next has the same shape (machine.py)


PLAIN, EVERY_SHORTCUT = Shortcut(0), ~Shortcut(0)


class Space(IntEnum):
    NONE = 0  # for an op: the address is generic
    GLOBAL = auto()
    SHARED = auto()
    LOCAL = auto()
    CONST = auto()
    PARAMETER = auto()


class Access(IntEnum):
    READ = 0
    WRITE = auto()
    ATOMIC = auto()


class Keep(IntFlag):
    """What a tape keeps of an op."""

    REGISTERS = auto()
    LOADS = auto()
    STORES = auto()  # and atomics


class Channel(IntEnum):
    """How an access completes. All but PLAIN are asynchronous, and are ordered only by their own waits."""

    PLAIN = 0
    CP_ASYNC = auto()
    WGMMA = auto()
    BULK_GROUP = auto()
    BULK_GROUP_READ = auto()  # the source side of a BULK_GROUP copy
    MBARRIER = auto()
    WHOLE_BLOCK = auto()  # in facts only: everything that a block did before a barrier


class Collective(IntEnum):
    SYNC = 0
    SHUFFLE_UP = auto()
    SHUFFLE_DOWN = auto()
    SHUFFLE_BFLY = auto()
    SHUFFLE_IDX = auto()
    VOTE_ALL = auto()
    VOTE_ANY = auto()
    VOTE_UNI = auto()
    VOTE_BALLOT = auto()
    MATCH_ANY = auto()
    MATCH_ALL = auto()
    REDUCE = auto()
    ELECT = auto()
    PYTHON = auto()


class Meet(IntEnum):
    """What a thread does at a barrier."""

    SYNC = 0
    ARRIVE = auto()
    POPC = auto()
    AND = auto()
    OR = auto()
    WARPGROUP = auto()  # the four warps of a wgmma keep pace; no memory is ordered


class Signal(IntEnum):
    """What an op does to an mbarrier."""

    INIT = 0
    INVAL = auto()
    ARRIVE = auto()
    ARRIVE_DROP = auto()
    COMPLETE_TX = auto()
    EXPECT_TX = auto()
    TEST_STATE = auto()
    TEST_PARITY = auto()
    TRACK_COPIES = auto()
    COMPLETE_STORE = auto()  # the st.async or red.async before it has landed


class Check(IntEnum):
    """What a `CHECK` op does. All but the first work on taints (see `undefined`)."""

    DIVISOR = 0
    USE = auto()  # the value decides something
    COPY = auto()
    COMPUTE = auto()
    PACK = auto()  # parts are put together
    LOAD = auto()
    STORE = auto()  # storing to an argument is a use
    STORE_PART = auto()  # of a struct, whose unset fields may be copied anywhere
    MARK = auto()


class Status(IntEnum):
    RUNNING = 0
    FINISHED = auto()
    FAULTED = auto()
    NEEDS_PYTHON = auto()
    OUT_OF_MEMORY = auto()


class EventKind(IntEnum):
    """Each has a type in `simulator/events.py`. Those up to DEADLOCK stop a launch."""

    OUT_OF_BOUNDS = 1
    MISALIGNED = auto()
    READ_ONLY = auto()
    STACK_OVERFLOW = auto()
    BAD_JUMP = auto()
    DESCRIBED = auto()
    DEADLOCK = auto()
    RACE = auto()
    UNINITIALIZED = auto()
    SPLIT_BARRIER = auto()
    OUTSIDE_MASK = auto()
    NEVER_ARRIVES = auto()
    READS_ABSENT_LANE = auto()
    PARTIAL_WARP = auto()
    SKIPS_BARRIER = auto()
    DROPS_OUT = auto()
    SKIPS_COLLECTIVE = auto()
    BYTE_COUNT = auto()
    UNSET_USE = auto()
    DIVISION_BY_ZERO = auto()
    BEFORE_START = auto()
    AFTER_EXIT = auto()
    MISSES_GRID_BARRIER = auto()
    UNFENCED = auto()
    EARLY_READ = auto()
    WRONG_SWIZZLE = auto()


class Waits(IntEnum):
    """What a deadlocked thread is doing."""

    SPINNING = 0
    AT_BARRIER = auto()
    AT_COLLECTIVE = auto()
    ON_MBARRIER = auto()


class Apart(IntEnum):
    """How far apart two racing threads are."""

    LANES = 0
    WARPS = auto()
    BLOCKS = auto()
