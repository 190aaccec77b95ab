"""The words for values that C++ leaves undefined."""

import re
from collections.abc import Sequence

from ...c_types import Array, CType, Scalar, Struct
from ...simulator.events import DivisionByZero, UnsetUse
from ..phrases import counted
from .explanations import Explanation, who
from .naming import Names

_DIVISOR = re.compile(r"(?<![/*])[/%]=?\s*(\d|\([^()]*\)(?!\s*[\w(])|(?:\w|\.|->|\[[^][]*\])+(?![\w.(<:[])|)")


def division_by_zero(names: Names, events: Sequence[DivisionByZero]) -> Explanation:
    event, more = events[0], sum(each.count for each in events) - 1
    suspects = {each for each in _DIVISOR.findall(names.at(event.pc).text.partition("//")[0]) if not each.isdigit()}
    divisor = suspects.pop() if len(suspects) == 1 else ""
    problem = f"divides by {divisor}, which is 0" if divisor else "divides an integer by 0"
    sentences = [
        f"{who(names, event)} {problem}. A GPU does not stop, but the result means nothing.",
        f"It happened {counted(more, 'more time')}. " * bool(more) + f"Test {divisor or 'the divisor'} first.",
    ]
    return Explanation("division-by-zero", "Integer division by zero", sentences, [each.pc for each in events])


def unset_value(names: Names, events: Sequence[UnsetUse]) -> Explanation:
    event, source = events[0], names.source
    place = names.outcome.memory.places[event.source_tag]
    read, used = source.at(event.other_pc), source.chain(event.pc, event.calls)[:1]
    pcs, use = [event.other_pc, event.pc], f" The value is used on {used[0]}." if used and used[0] != read else ""
    if (variable := names.listing.locals.get(place.name)) is None:
        title = "Uninitialized heap memory"
        problem = f"{who(names, event)} reads byte {event.source_offset:,} of what malloc or new gave, on {read}"
        sentences = [f"{problem}, but nothing has written it.{use}", "The heap does not start at zero: set it first."]
        return Explanation("uninitialized", title, sentences, pcs)
    declared = source.in_file(variable.file, variable.line)
    part, ctype = variable.name + _path(variable.type, event.source_offset), variable.type
    fix = f"Give it a value first, as in `{_declaration(variable.name, ctype)}`."
    if not re.search(rf"\b{variable.name}\s*(\[[^]]*\]\s*)*[,;]", declared.text) or "*" in ctype.name:
        fix = f"Give {part} a value first."
    problem = f"{who(names, event)} reads {part} on {read}, but nothing has written it since {declared} declared it."
    return Explanation("uninitialized", f"Uninitialized variable {part}", [problem + use, fix], pcs, [declared])


def _path(ctype: CType, offset: int) -> str:
    """The way to a byte: `[2].x`."""
    if isinstance(ctype, Array) and ctype.element.size:
        return f"[{offset // ctype.element.size}]{_path(ctype.element, offset % ctype.element.size)}"
    fields = ctype.fields if isinstance(ctype, Struct) else ()
    holders = (each for each in fields if each.offset <= offset < each.offset + each.type.size)
    return next((f".{each.name}{_path(each.type, offset - each.offset)}" for each in holders), "")


def _declaration(name: str, ctype: CType) -> str:
    base, bracket, extents = ctype.name.partition("[")
    return f"{base} {name}{bracket}{extents} = {'0' if isinstance(ctype, Scalar) else '{}'};"
