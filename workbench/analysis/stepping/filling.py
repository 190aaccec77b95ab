"""Write a line of source again, with one thread's values in place of its variables and elements."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...c_types import CType, Pointer, Scalar, leaves
from ...compiler.lost_variables import ASSIGNS
from ...simulator.core.codes import Access, Space
from ..findings.source_map import Line
from .flow import Node, loaded_type
from .probes import Role
from .recording import Recording, number_text, value_type
from .steps import visible

_NAME = re.compile(r'"(?:\\.|[^"\\])*"|(?<![\w.:])(?<!->)[A-Za-z_]\w*(?:\.\w+)*')  # or a string, to pass over
_WANTS_ITS_PLACE = re.compile(r"(\+\+|--|[(,=]\s*&|\b(?!return|else|do\b)\w+)\s*$")  # or is being declared


class _Mention(NamedTuple):
    name: str
    start: int
    stop: int  # past any subscripts
    is_target: bool
    is_read: bool


def _mentions(text: str) -> Iterator[_Mention]:
    for match in _NAME.finditer(text):
        stop, depth = match.end(), 0
        while stop < len(text) and (depth or text[stop] == "["):
            depth += (text[stop] == "[") - (text[stop] == "]")
            stop += 1
        assigns, is_place = ASSIGNS.match(text, stop), _WANTS_ITS_PLACE.search(text, 0, match.start())
        is_read = not is_place and (not assigns or bool(assigns["update"]))
        yield _Mention(match[0], match.start(), stop, bool(assigns or is_place), is_read)


class Filling:
    """As a thread saw them when it ran an instruction of the line."""

    def __init__(self, recording: Recording, node: Node, built_in: dict[str, int]) -> None:
        assert node.site.line
        self._recording, self._node = recording, node
        self._variables = visible(node.site)
        source = node.site.line.text.partition("//")[0].strip()
        loads, elements = self._loads(node.site.line), defaultdict[str, list[_Mention]](list)
        fills: dict[_Mention, str] = {}
        for mention in _mentions(source):
            value, ctype = self._variable(mention.name)
            if mention.stop > mention.start + len(mention.name):
                array = value.partition(" ")[0] if isinstance(ctype, Pointer) else mention.name
                elements[array] += [mention] * mention.is_read
            elif not ctype and mention.name in dict(loads.get(mention.name, ())):  # a shared or device scalar
                elements[mention.name] += [mention] * mention.is_read
            elif not mention.is_target and (mention.name in built_in or isinstance(ctype, Scalar) and value != "?"):
                fills[mention] = str(built_in.get(mention.name, value))
        for array, mentions in elements.items():  # the compiler loads in the order written, and a target last
            if len(mentions) == len(loads.get(array, ())):
                ordered = zip(sorted(mentions, key=lambda each: (each.is_target, each.stop)), loads[array])
                fills |= {
                    each: value for each, (_, value) in ordered if not each.is_target and source[each.stop :][:1] != "."
                }
        self.text, end = "", 0
        for mention in sorted(fills, key=lambda each: each.start):
            if mention.start >= end:
                before, value = source[end : mention.start], fills[mention]
                is_after_operator = (self.text + before).rstrip()[-1:] in tuple("+-*/%")
                self.text += before + (f"({value})" if value[0] == "-" and is_after_operator else value)
                end = mention.stop
        self.text += source[end:]
        self.reads = list(dict.fromkeys(f"{element} = {value}" for each in loads.values() for element, value in each))

    def _variable(self, name: str) -> tuple[str, CType | None]:
        root, _, path = name.partition(".")
        variable, node = self._variables.get(root), self._node
        field = next((each for each in leaves(value_type(variable)) if each.name == path), None) if variable else None
        if not variable or not field or field.bits or not isinstance(field.type, Scalar | Pointer):
            return "?", None
        read = self._recording.read(variable, node.thread, np.array([node.time]), node.depth)
        data, is_set = (each[0, field.offset :][: field.type.size] for each in read)
        return self._recording.text(data, is_set, field.type), field.type

    def _loads(self, line: Line) -> dict[str, list[tuple[str, str]]]:
        """For each array, the elements that this visit to the line read, and their values. A loop gives its last."""
        recording, node, lane = self._recording, self._node, self._node.thread % 32
        rows, times = recording.of_thread(Role.LINE, node.thread)
        rows = rows[: times.searchsorted(node.time)]
        ids, nesting = recording.line_ids[recording.rows["pc"][rows]], recording.nesting(rows)
        elsewhere = np.flatnonzero((ids != ids[-1]) & (nesting <= nesting[-1]))
        since = times[elsewhere[-1] + 1] if len(elsewhere) else 0
        found = defaultdict(list)
        for site in recording.sites_on(line):
            row = recording.latest((Role.ITSELF, site), node.thread, node.time)
            access = recording.rows[row]
            if row >= 0 and access["time"] > since and access["access"] == Access.READ:
                array, address = recording.accessed(row, lane)
                data = recording.taped_bytes(row, lane, 1, int(access["width"]))
                is_variable = array.place.space == Space.LOCAL and not array.shape
                if not is_variable and (dtype := loaded_type(site, recording.dtype(array), len(data))):
                    found[array.name].append((array.element(address), number_text(data.copy().view(dtype)[0])))
        return found
