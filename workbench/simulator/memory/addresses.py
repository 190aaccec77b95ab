"""Where each variable of a module lives in the simulator's tagged address space (see `core.codes`)."""

import itertools
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace

from ...errors import Unsupported
from ...ptx.syntax import Address, Function, Module, Operand, Symbol, Variable
from ..core import codes
from ..core.codes import BIAS, SHARED_BIAS, SHARED_TAGS, TAG_SHIFT, Space
from .address_space import Allocation, State, round_up

RESERVED_SHARED_BYTES = 1024  # a GPU keeps the first kilobyte for itself
_GROUP_SCRATCH = "%reserved_smem_offset_1"  # the part of it through which tiles of several warps talk
_TAGS = {
    Space.SHARED: range(SHARED_TAGS, codes.PARAMETER_TAGS - 1),
    Space.PARAMETER: range(codes.PARAMETER_TAGS, codes.LOCAL_TAGS),
    Space.LOCAL: range(codes.LOCAL_TAGS, codes.CONST_TAGS),
    Space.CONST: range(codes.CONST_TAGS, codes.END_OF_TAGS),
}


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slow to make
class Place:
    """An array's bytes: a variable, an argument or an allocation. The core knows it by its tag."""

    name: str
    space: Space
    tag: int
    offset: int  # in its storage
    size: int
    align: int = 256  # what its declaration guarantees
    is_dynamic: bool = False  # `extern __shared__`: the launch adds to its size
    is_bare: bool = False  # shared memory whose addresses are true offsets, with no tag
    # For global memory:
    global_origin: int = 0
    allocation: Allocation | None = None  # None for a host array that the launch was given
    is_argument: bool = False
    state: State = State.LIVE

    @property
    def origin(self) -> int:
        """The generic address of offset 0 of its storage."""
        if self.space == Space.GLOBAL:
            return self.global_origin
        is_tagged_shared = self.space == Space.SHARED and not self.is_bare
        shared_part = ((self.tag - SHARED_TAGS) << 24) | SHARED_BIAS if is_tagged_shared else 0
        return (self.tag << TAG_SHIFT) | BIAS | shared_part

    @property
    def address(self) -> int:
        return self.origin + self.offset

    def unmapped(self, address: int) -> tuple[int | None, int]:
        """The rank that `mapa` has put in an address, if any, and the address that it was made from."""
        mapping = (address - self.origin) >> codes.PEER_SHIFT if self.space == Space.SHARED else 0
        if 0 < mapping < 2**codes.PEER_BITS:
            return mapping - 1, address - (mapping << codes.PEER_SHIFT)
        return None, address

    def holds(self, address: int) -> bool:
        return self.state is State.LIVE and 0 <= address - self.address < self.size


# Cooperative groups' `grid_workspace`: a size, then the count of arrivals.
GRID_BARRIER = Place(
    "the grid's barrier", Space.GLOBAL, codes.GRID_BARRIER_TAG, 0, 8, global_origin=codes.GRID_BARRIER_TAG << TAG_SHIFT
)


def tag(space: Space, number: int) -> int:
    if number >= len(_TAGS[space]):
        raise Unsupported(
            f"The simulator holds at most {len(_TAGS[space]):,} variables in {space.name.lower()} memory."
        )
    return _TAGS[space][number]


def pack(
    variables: Iterable[Variable], space: Space, start: int = 0, used: Container[str] | None = None
) -> dict[str, Place]:
    """Lay variables out one after another, as ptxas does. Those not `used` get no tag: CuTe declares thousands."""
    places, numbers = {}, itertools.count()
    for variable in variables:
        start = round_up(start, variable.align if used is None else max(variable.align, 16))
        own_tag = tag(space, next(numbers)) if used is None or variable.name in used else 0
        places[variable.name] = Place(variable.name, space, own_tag, start, variable.size, variable.align)
        start += variable.size
    return places


def end_of(places: Iterable[Place], start: int = 0) -> int:
    return max([start, *(place.offset + place.size for place in places)])


def symbols_in(operands: Iterable[Operand | None]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Symbol):
            yield operand.name
        elif isinstance(operand, Address):
            yield from symbols_in((operand.base,))
        elif isinstance(operand, tuple):
            yield from symbols_in(operand)


def shared_places(module: Module, functions: Iterable[Function]) -> dict[str, Place]:
    """The shared variables that some functions use. Every `extern __shared__` array starts at the same address."""
    declared = dict(module.variables)
    used: set[str] = set()
    for function in functions:
        declared |= function.variables
        used.update(symbols_in(instruction.operands for instruction in function.instructions))
    variables = [variable for name, variable in declared.items() if variable.space == "shared" and name in used]
    places = pack((variable for variable in variables if variable.size), Space.SHARED, RESERVED_SHARED_BYTES)
    if _GROUP_SCRATCH in used:
        own_tag = tag(Space.SHARED, len(places))
        places[_GROUP_SCRATCH] = Place("scratch of cooperative groups", Space.SHARED, own_tag, 64, 288)
    dynamic = [variable for variable in variables if not variable.size]
    align = max([16, *(variable.align for variable in dynamic)])
    start = round_up(end_of(places.values(), RESERVED_SHARED_BYTES), align)
    for variable in dynamic:
        places[variable.name] = Place(
            variable.name, Space.SHARED, tag(Space.SHARED, len(places)), start, 0, align, True
        )
    return places


def as_one_array(places: dict[str, Place]) -> tuple[dict[str, Place], Place]:
    """The same shared variables with bare addresses, and the one region that they then lie in."""
    size = end_of(places.values(), RESERVED_SHARED_BYTES) - RESERVED_SHARED_BYTES
    whole = Place("shared memory", Space.SHARED, SHARED_TAGS, RESERVED_SHARED_BYTES, size, 1024, True, True)
    return {name: replace(place, tag=SHARED_TAGS, is_bare=True) for name, place in places.items()}, whole
