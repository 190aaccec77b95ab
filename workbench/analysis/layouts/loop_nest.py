"""The loops of a schedule, written out as an outline or as CUDA."""

import copy
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import ArgumentError

_UPDATE = re.compile(r"(?!(?:if|for|while)\b)(?P<target>[^=;{]+?)\s*(?P<operator>(?:[-+*/%|^&]|<<|>>)?=)(?!=)[^;]+;")
_IDENTITIES = {"+=": "0", "-=": "0", "|=": "0", "^=": "0", "*=": "1", "&=": "~0"}


@dataclass(frozen=True)
class Loop:
    name: str
    extent: int
    reduces: bool
    binding: str | None = None

    @property
    def variable(self) -> str:
        return self.name.replace(".", "_")


class Split(NamedTuple):
    whole: Loop
    outer: Loop
    inner: Loop

    @property
    def needs_guard(self) -> bool:
        return self.whole.extent % self.inner.extent != 0


@dataclass(frozen=True)
class Nest:
    roots: tuple[Loop, ...]  # as first named
    loops: tuple[Loop, ...]  # as they now stand, outermost first
    splits: tuple[Split, ...] = ()

    def outline(self) -> list[str]:
        """Python-like text, with every loop where the schedule put it."""
        element = f"out[{', '.join(loop.name for loop in self.roots if not loop.reduces) or 0}]"
        outside, inside = _cut_at_reduction(self.loops)
        writer = _Outline(self.splits)
        writer.open(outside)
        if not inside:
            return writer.close(f"{element} = ...")
        copied = [loop for loop in inside if not loop.reduces]
        if copied:
            names = " and ".join(loop.name for loop in copied)
            writer.say(
                f"# {element} must be initialised once, before {inside[0].name} starts adding to it. So the loops"
            )
            writer.say(f"# inside {inside[0].name} ({names}) are duplicated here, each copy with the same binding.")
        initialiser = writer.branch()
        initialiser.open(copied, suffix=".init")
        writer.lines += initialiser.close(f"{element} = 0")
        writer.open(inside)
        return writer.close(f"{element} += ...")

    def cuda(self, signature: str, body: str, init: str | float | None) -> str:
        header = self._header(signature)
        if not isinstance(body, str) or not body.strip():
            raise ArgumentError('cuda: the body is a statement, such as "C[i] += A[i*128 + k]".')
        body = re.sub(r"//.*", "", body).strip()
        body += "" if body.endswith((";", "}")) else ";"
        # A bound loop is no loop in CUDA, only a name for an index, so its place in the order makes no difference.
        bound = [loop for loop in self.loops if loop.binding]
        outside, inside = _cut_at_reduction([loop for loop in self.loops if not loop.binding])
        first_statement = self._initialiser(body, init)
        writer = _Cuda(self.splits, self._index_type())
        writer.open(bound + outside)
        if inside:
            copied = [loop for loop in inside if not loop.reduces]
            if copied:
                writer.say(f"// Initialise before {inside[0].variable} starts, in a copy of the loops inside it.")
            initialiser = writer.branch()
            initialiser.open(copied)
            writer.lines += initialiser.close(first_statement)
            writer.open(inside)
        return "\n".join([header + " {", *(f"    {line}" for line in writer.close(body)), "}", ""])

    def _header(self, signature: str) -> str:
        parts = re.fullmatch(r"\s*(?:__global__\s+)?(?:void\s+)?(\w+\s*\((.*)\))\s*", str(signature), re.DOTALL)
        if not parts:
            raise ArgumentError('cuda: the signature is a name and parameters, such as "scale(float* y, float a)".')
        for loop in (*self.roots, *self.loops):
            if _mentions(parts[2], loop.variable):
                raise ArgumentError(f"cuda: {loop.variable} is both a loop and a parameter. Rename one of them.")
        return f"__global__ void {parts[1]}"

    def _initialiser(self, body: str, init: str | float | None) -> str:
        """The statement that starts a reduction, once it is clear that each element belongs to one thread."""
        update = _UPDATE.fullmatch(body)
        if not any(loop.reduces for loop in self.roots):
            if init is not None:
                raise ArgumentError("cuda: init starts a reduction, and this schedule has none.")
            parallel = {loop.name.partition(".")[0] for loop in self.loops if loop.binding}
            if update:
                _check_target(update["target"], [loop for loop in self.roots if loop.name in parallel])
            return ""
        if not update:
            raise ArgumentError('cuda: with a reduction, the body is one update, such as "C[i] += A[i*128 + k]".')
        _check_target(update["target"], self.roots)
        value = _IDENTITIES.get(update["operator"]) if init is None else str(init)
        if value is None:
            raise ArgumentError(
                f"cuda: with `{update['operator']}`, the starting value of {update['target']} is unknown."
                ' Use `+=`, or give one, as in init="-INFINITY" for a maximum.'
            )
        return f"{update['target']} = {re.sub(r'^(-?)inf$', lambda sign: sign[1] + 'INFINITY', value)};"

    def _index_type(self) -> str:
        """`int`, unless the output, or an input over any two loops, has too many elements for that."""
        largest_two = sorted(loop.extent for loop in self.roots)[-2:]
        output = math.prod(loop.extent for loop in self.loops if not loop.reduces)
        return "int" if max(output, math.prod(largest_two)) < 2**31 else "long long"


def _mentions(code: str, name: str) -> bool:
    return re.search(rf"(?<![\w.]){name}\b", code) is not None


def _check_target(target: str, loops: Sequence[Loop]) -> None:
    for loop in loops:
        if loop.reduces and _mentions(target, loop.name):
            raise ArgumentError(f"cuda: {target} depends on {loop.name}, so {loop.name} is spatial, not a reduction.")
        if not loop.reduces and loop.extent > 1 and not _mentions(target, loop.name):
            raise ArgumentError(
                f"cuda: {target} does not depend on {loop.name}, so every step of {loop.name} writes the same element."
                f' If they are to be combined, declare it as reduce={{"{loop.name}": {loop.extent}}}.'
            )


def _cut_at_reduction(loops: Sequence[Loop]) -> tuple[list[Loop], list[Loop]]:
    first = next((place for place, loop in enumerate(loops) if loop.reduces), len(loops))
    return list(loops[:first]), list(loops[first:])


class _Outline:
    """Writes loops one inside another, rebuilding and guarding each split variable as soon as its parts exist."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self.pending = list(splits)
        self.names: dict[str, str] = {}  # what each variable in scope is called
        self.lines: list[str] = []
        self.depth = self.base = 0

    def say(self, line: str, opens: bool = False) -> None:
        self.lines += ["    " * self.depth + part for part in line.splitlines()]
        self.depth += opens

    def branch(self) -> "_Outline":
        """A writer for a nest that stands beside whatever this one opens next."""
        twin = copy.deepcopy(self)
        twin.lines, twin.base = [], self.depth
        return twin

    def open(self, loops: Sequence[Loop], suffix: str = "") -> None:
        for loop in loops:
            self.names[loop.name] = loop.name + suffix
            self.loop(loop)
            for split in self.pending[::-1]:  # parts before wholes
                if split.outer.name in self.names and split.inner.name in self.names:
                    self.pending.remove(split)
                    self.names[split.whole.name] = split.whole.name
                    self.join(split)

    def loop(self, loop: Loop) -> None:
        remark = f"  # {loop.binding}" if loop.binding else "  # reduction" * loop.reduces
        self.say(f"for {self.names[loop.name]} in range({loop.extent}):{remark}", opens=True)

    def join(self, split: Split) -> None:
        whole, outer, inner = split
        self.say(f"{whole.name} = {self.names[outer.name]} * {inner.extent} + {self.names[inner.name]}")
        if split.needs_guard:
            self.say(f"if {whole.name} < {whole.extent}:", opens=True)

    def close(self, statement: str) -> list[str]:
        self.say(statement)
        return self.lines


class _Cuda(_Outline):
    def __init__(self, splits: Sequence[Split], index_type: str) -> None:
        super().__init__(splits)
        self.type = index_type

    def loop(self, loop: Loop) -> None:
        name = loop.variable
        if loop.binding:
            self.say(f"const {self.type} {name} = {loop.binding};")
        else:
            self.say(f"for ({self.type} {name} = 0; {name} < {loop.extent}; ++{name}) {{", opens=True)

    def join(self, split: Split) -> None:
        whole, outer, inner = split
        self.say(f"const {self.type} {whole.variable} = {outer.variable} * {inner.extent} + {inner.variable};")
        if split.needs_guard:
            self.say(f"if ({whole.variable} < {whole.extent}) {{", opens=True)

    def close(self, statement: str) -> list[str]:
        self.say(statement)
        while self.depth > self.base:
            self.depth -= 1
            self.say("}")
        return self.lines
