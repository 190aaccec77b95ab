"""Room on a GPU for the host arrays that launches borrow.

Recent arrays keep their room. So a pointer that a kernel saved still works when it is given the same array again, and
in any other launch it cannot land in another array, and a rehearsal can say what it is.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...arguments.arrays import ArrayView, Stretch, stretches
from . import discovery

_MOST_KEPT, _MOST_BYTES = 64, 64 << 20
_GRACE = 4  # the room of an array that no longer exists is kept until so many others have come after it


@dataclass(eq=False)
class _Room:
    name: str
    owner: weakref.ref[Any]
    place: tuple[int, int, int]  # the GPU, and the start and stop on the host
    memory: Any
    size: int


_recent: list[_Room] = []  # the latest last


def room_for(stretch: Stretch, name: str, owner: Any) -> Any:
    """Memory on the current GPU, for a stretch and the bytes that misalign it. It is the caller's while it is held."""
    if room := _find(stretch, owner):
        _recent.remove(room)
        _recent.append(room)
        return room.memory
    size = stretch.misalignment + max(stretch.stop - stretch.start, 1)
    room = _Room(name, weakref.ref(owner), _place(stretch), discovery.cuda().alloc(size), size)
    if size <= _MOST_BYTES:
        _recent.append(room)
        _recent[:-_GRACE] = [each for each in _recent[-_MOST_KEPT:-_GRACE] if each.owner() is not None]
        while sum(each.size for each in _recent) > _MOST_BYTES:
            del _recent[0]
    return room.memory


def holds(address: int) -> bool:
    """Whether an address is in the room of a recent host array."""
    return _room_at(address) is not None


def absent_array(address: int, views: Sequence[ArrayView]) -> str | None:
    """The host array that had this address in an earlier launch, by name, unless those bytes are among `views`."""
    if (room := _room_at(address)) is None:
        return None
    on_host = room.place[2] - (room.memory.ptr + room.size - address)  # a room ends where its stretch does
    for stretch in stretches(views, on_host=True):
        if _find(stretch, views[stretch.members[0]].owner) is room:
            is_given = any(0 <= on_host - views[each].address < views[each].nbytes for each in stretch.members)
            return None if is_given else f"that part of {room.name}"
    return room.name


def _room_at(address: int) -> _Room | None:
    return next((room for room in _recent if 0 <= address - room.memory.ptr < room.size), None)


def _place(stretch: Stretch) -> tuple[int, int, int]:
    return discovery.cuda().runtime.getDevice(), stretch.start, stretch.stop


def _find(stretch: Stretch, owner: Any) -> _Room | None:
    place = _place(stretch)
    return next((room for room in reversed(_recent) if room.place == place and room.owner() is owner), None)
