"""`wb.Schedule`: a loop nest that can be split, reordered and bound to threads."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace

from ...display import Displayable
from ...errors import ArgumentError
from ..phrases import is_positive_integer, suggestion
from .loop_nest import Loop, Nest, Split

_LIMITS = {
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65535,
    "blockIdx.z": 65535,
    "threadIdx.x": 1024,
    "threadIdx.y": 1024,
    "threadIdx.z": 64,
}
_LARGEST_BLOCK = 1024


class Schedule(Displayable):
    """Named loops, outermost first: `Schedule(i=512, j=256, reduce={"k": 128})`.

    Spatial loops pick an element of the output, and reduction loops add to it. Every method returns a new schedule.
    """

    _view = "schedules:picture"

    def __init__(self, *, reduce: Mapping[str, int] | None = None, **spatial: int) -> None:
        if not isinstance(reduce, Mapping | None):
            raise ArgumentError('Schedule: reduce maps names to extents, as in reduce={"k": 128}.')
        reductions = dict(reduce or {})
        if not spatial and not reductions:
            raise ArgumentError('Schedule: name some loops, as in Schedule(i=512, j=256, reduce={"k": 128}).')
        for name, extent in [*spatial.items(), *reductions.items()]:
            if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
                raise ArgumentError(f"Schedule: {name!r} cannot be the name of a variable in CUDA.")
            if not is_positive_integer(extent):
                raise ArgumentError(f"Schedule: the extent of {name} must be a positive integer, not {extent!r}.")
            if name in spatial and name in reductions:
                raise ArgumentError(f"Schedule: {name} cannot be both a spatial loop and a reduction.")
        loops = tuple(Loop(name, int(extent), name in reductions) for name, extent in (spatial | reductions).items())
        self._nest = Nest(roots=loops, loops=loops)

    def split(self, loop: str, factor: int) -> "Schedule":
        """Replace `loop` with `loop.outer`, and `loop.inner` of `factor` steps. The factor need not divide."""
        whole = self._loop(loop, "split")
        if not is_positive_integer(factor):
            raise ArgumentError(f"split: the factor must be a positive integer, not {factor!r}.")
        if whole.binding:
            raise ArgumentError(f"split: {loop} is already bound to {whole.binding}. Split first, then bind a part.")
        outer = Loop(f"{loop}.outer", -(-whole.extent // int(factor)), whole.reduces)
        inner = Loop(f"{loop}.inner", int(factor), whole.reduces)
        taken = {other.variable for other in (*self._nest.loops, *(split.whole for split in self._nest.splits))}
        if clashes := taken & {outer.variable, inner.variable}:
            raise ArgumentError(f"split: a part of {loop} would be {min(clashes)} in CUDA, which is another loop.")
        loops = [part for old in self._nest.loops for part in ((outer, inner) if old == whole else (old,))]
        return self._with(loops, Split(whole, outer, inner))

    def reorder(self, *loops: str) -> "Schedule":
        """Put these loops in this order, outermost first, in the places that they hold between them."""
        names = loops[0] if len(loops) == 1 and isinstance(loops[0], list | tuple) else loops
        moved = [self._loop(name, "reorder") for name in names]
        for loop in moved:
            if moved.count(loop) > 1:
                raise ArgumentError(f"reorder: {loop.name} is named twice.")
        arriving = iter(moved)
        return self._with([next(arriving) if loop in moved else loop for loop in self._nest.loops])

    def bind(self, bindings: Mapping[str, str]) -> "Schedule":
        """Run loops in parallel: `bind({"i.outer": "blockIdx.x", "i.inner": "threadIdx.x"})`."""
        if not isinstance(bindings, Mapping):
            raise ArgumentError('bind: pass a dict, as in bind({"i.inner": "threadIdx.x"}).')
        schedule = self
        for name, index in bindings.items():
            schedule = schedule._bind(schedule._loop(name, "bind"), index)
        if (threads := math.prod(schedule.block)) > _LARGEST_BLOCK:
            raise ArgumentError(
                f"bind: a block of {schedule.block} has {threads:,} threads, and the limit is {_LARGEST_BLOCK:,}."
                " Split by smaller factors."
            )
        return schedule

    @property
    def grid(self) -> tuple[int, int, int]:
        return self._extents("blockIdx")

    @property
    def block(self) -> tuple[int, int, int]:
        return self._extents("threadIdx")

    def cuda(self, signature: str, body: str, *, init: str | float | None = None) -> str:
        """The kernel's source. `signature` is like "matmul(float* C, ...)", and `body` uses the loops' first names.

        With a reduction, `body` is one statement that updates an element. The kernel first sets that element to
        `init`: by default 0 for `+=` and 1 for `*=`.
        """
        return self._nest.cuda(signature, body, init)

    def __repr__(self) -> str:
        return "\n".join([f"# grid {self.grid}, block {self.block}", *self._nest.outline()])

    def _with(self, loops: list[Loop], *splits: Split) -> "Schedule":
        schedule = copy.copy(self)
        schedule._nest = Nest(self._nest.roots, tuple(loops), self._nest.splits + splits)
        return schedule

    def _loop(self, name: str, action: str) -> Loop:
        loops = {loop.name: loop for loop in self._nest.loops}
        if isinstance(name, str) and name in loops:
            return loops[name]
        if any(split.whole.name == name for split in self._nest.splits):
            reason = f"{name} has been split into {name}.outer and {name}.inner"
        elif str(name).removesuffix(".init") in loops:
            reason = f"{name} is a copy of {name.removesuffix('.init')}, and follows its place and binding by itself"
        else:
            reason = f"there is no loop {name!r}"
        raise ArgumentError(f"{action}: {reason}. The loops are {', '.join(loops)}.")

    def _bind(self, loop: Loop, index: str) -> "Schedule":
        if not isinstance(index, str) or index not in _LIMITS:
            known = "blockIdx or threadIdx, with .x, .y or .z"
            raise ArgumentError(f"bind: {index!r} is not {known}.{suggestion(str(index), _LIMITS)}")
        if loop.reduces:
            raise ArgumentError(
                f"bind: {loop.name} is a reduction loop. On {index}, several threads would update one element at once,"
                " which is a race. Bind spatial loops only."
            )
        for other in self._nest.loops:
            if other.binding and (other == loop) != (other.binding == index):
                raise ArgumentError(
                    f"bind: {other.name} is already bound to {other.binding}, and they pair one to one."
                )
        if loop.extent > _LIMITS[index]:
            raise ArgumentError(
                f"bind: {loop.name} has {loop.extent:,} steps, and {index} has at most {_LIMITS[index]:,}. Split it."
            )
        return self._with([replace(loop, binding=index) if old == loop else old for old in self._nest.loops])

    def _extents(self, index: str) -> tuple[int, int, int]:
        bound = {loop.binding: loop.extent for loop in self._nest.loops}
        x, y, z = (bound.get(f"{index}.{axis}", 1) for axis in "xyz")
        return x, y, z
