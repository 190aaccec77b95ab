"""Even -G drops an assignment whose value is never used, and loses track of `ok = i < n`.

Such a variable would show a stale value. Taking its address keeps it in memory, where every assignment can be seen.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from ..ptx.syntax import Function, Instruction, Register
from .debug_build import DebugBuild, Local
from .source.tokens import Edit, Token, closer, line_of, outermost, tokenize

ASSIGNS = re.compile(r"\s*(?:(?P<update>\+\+|--|(?:[-+*/%&|^]|<<|>>)=)|=(?!=))")  # what follows a name that is assigned


def lost_variables(build: DebugBuild, texts: Mapping[str, str]) -> dict[Local, Edit | None]:
    """Each with the edit of its file that would keep it, if there is one. `texts` are by `.file`."""
    tokens_of, lost = cache(lambda file: tokenize(texts[file])[0]), {}
    for symbol, bodies in build.bodies.items():
        variables = [each for body in bodies for each in body.variables]
        seen = _lines_seen(build.module.functions[symbol], variables)
        for variable in variables:
            if variable.is_pinned or variable.type.name.endswith("&"):
                continue
            text, tokens = texts[variable.file], tokens_of(variable.file)
            named = [at for at, token in enumerate(tokens) if token.text == variable.name]
            if declared := [at for at in named if line_of(text, tokens[at].start) == variable.line]:
                end, edit = _scope(tokens, declared[0])
                assigned = (
                    at for at in named if declared[0] <= at < end and _is_assigned(text, tokens, at, declared[0])
                )
                if not variable.registers or any(
                    seen[variable.name].isdisjoint(_lines(text, tokens, at)) for at in assigned
                ):
                    lost[variable] = edit
    return lost


def _lines_seen(function: Function, variables: Sequence[Local]) -> dict[str, set[int]]:
    """By name, the lines that set a variable's registers, but for the copies that are made where branches join."""
    writers, seen = defaultdict[str, list[Instruction]](list), defaultdict[str, set[int]](set)
    for instruction in function.instructions if variables else ():
        if instruction.locations and instruction.operands and isinstance(instruction.operands[0], Register):
            writers[instruction.operands[0].name].append(instruction)
    for variable in variables:
        own = {name for name, _ in variable.registers}
        for (writer,) in (writers[name] for name in own if len(writers[name]) == 1):
            if not (writer.name == "mov" and getattr(writer.operands[1], "name", None) in own):
                seen[variable.name].add(writer.locations[0].line)
    return seen


def _is_assigned(text: str, tokens: Sequence[Token], at: int, declared: int) -> bool:
    before, assigns = text[max(tokens[at].start - 2, 0) : tokens[at].start], ASSIGNS.match(text, tokens[at].end)
    is_other = tokens[at - 1].text in (".", "->", "::") or (tokens[at - 1].text == "*" and at != declared)
    return before in ("++", "--") or bool(assigns and (not is_other or assigns[0].strip() in ("++", "--")))


def _lines(text: str, tokens: Sequence[Token], at: int) -> range:
    """Of the statement around a token."""
    first = next((index + 1 for index in range(at, 0, -1) if tokens[index].text in ";{}"), 0)
    last = next((index for index in range(at, len(tokens)) if tokens[index].text == ";"), at)
    return range(line_of(text, tokens[first].start), line_of(text, tokens[last].start) + 1)


def _ahead(tokens: Sequence[Token], start: int, *wanted: str) -> Iterator[int]:
    return (at for at, _ in outermost(tokens, start) if tokens[at].text in wanted)


def _scope(tokens: Sequence[Token], declared: int) -> tuple[int, Edit | None]:
    """Where a variable's scope ends, and an edit inside it that takes the address."""
    end, keep = (
        next(_ahead(tokens, declared, ")", "}"), len(tokens) - 1),
        f" (void)*(volatile char*)&{tokens[declared].text}",
    )
    semicolon = next((at for at in _ahead(tokens, declared, ";", ")", "}") if at <= end), end)
    after = tokens[semicolon].end
    if tokens[end].text == "}":
        return end, Edit(after, after, f"{keep};") if semicolon < end else None
    body = next(_ahead(tokens, end + 1, ";", "{"), end)  # it is a parameter, or a loop's own
    if tokens[body].text == "{":
        return closer(tokens, body), Edit(tokens[body].end, tokens[body].end, f"{keep};")
    return body, Edit(after, after, f"{keep},") if semicolon < end and tokens[semicolon + 1].text != ";" else None
