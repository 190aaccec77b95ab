"""Finds the local variables that are declared without a value, and whatever else the optimiser may erase."""

import re
from collections.abc import Container, Iterator, Sequence

from ...ptx.syntax import Module
from ..mangling import unmangled
from .outline import CLASS_KEYS, Item
from .tokens import Edit, Token, closer, outermost, split, texts

UNSET_HEADER = "workbench_unset.h"
LARGEST_SCALAR = 16  # bytes. The optimiser may keep a shared variable of this size in registers
_NOT_IN_A_LOCAL = {
    "if", "else", "for", "while", "do", "switch", "case", "default", "return", "goto", "break", "continue", "delete",
    "throw", "typedef", "using", "namespace", "static", "extern", "__shared__", "asm", "sizeof", "new",
}  # fmt: skip
# In a declaration's shape, w is a word, : is ::, and a bracket stands for its whole group.
_FIRST_DECLARATOR = re.compile(r":?w[w:<*&]*(?<!:)w\[*($|[=({])")
_WITHOUT_VALUE = re.compile(r"[w:<*]*w\[*")
_AT_RISK = re.compile(
    r"\b(__shared__|malloc|new|struct|class|union)\b"
    r"|[/%] (= )?[^\d=]"
    r"|([;{}):]|for \() (?!return\b|else\b)\w[\w:<>,* ]* [a-zA-Z_]\w* [;,[]"  # an array, or a variable with no value
)
_POINTER = re.compile(r"(?<!\breturn)(?<=[\w>]) (?:\* )+(?:(?:const|__restrict\w*) )*(\w+) [,)=]")
_USED_AS_MEMORY = re.compile(r"(\w+) \[|(?:[(,=?:{]|\* \)) & (?:\( )*(\w+)")  # indexed, or its address taken
_ARRAY = r"(\w+)(?: \[ [^];]+ \])+"
_SHARED_ARRAYS = re.compile(rf"\b__shared__ [\w ]+ {_ARRAY}(?: , {_ARRAY})* ;")


def may_erase_mistakes(words: Sequence[str], optimised: Module) -> bool:
    """False if device code divides only by numbers, and reaches memory only through pointers.

    It may also have shared arrays, if they are just those that the optimiser has kept. A declaration has too many
    spellings to list, so any other name that is used as memory counts. For unset scalars, also ask `unset_markers`.
    """
    text = " ".join(words)
    arrays = [name for each in _SHARED_ARRAYS.finditer(text) for name in re.findall(_ARRAY, each[0])]
    kept = [unmangled(symbol) for symbol, each in optimised.shared_variables.items() if each.size > LARGEST_SCALAR]
    # One instantiation may keep an array that another loses.
    may_be_copied = "template" in words and ("__device__" in words or len(optimised.entries) > 1)
    if sorted(arrays) == sorted(kept) and not may_be_copied:
        text = _SHARED_ARRAYS.sub(";", text)
    used = {indexed or addressed for indexed, addressed in _USED_AS_MEMORY.findall(text)}
    return bool(_AT_RISK.search(text) or used.difference(arrays, _POINTER.findall(text)))


def unset_markers(items: Sequence[Item], removed: Container[Token]) -> Iterator[Edit]:
    """Edits that pass each such variable to `__wb::__unset`, just after its declaration."""
    for item in items:
        yield from unset_markers(item.members, removed)
        is_kept = item.kind == "function" and item.body and item.body[0] not in removed
        if is_kept and "constexpr" not in texts(item.head):
            for start, is_in_for in _statement_starts(item.body):
                yield from _markers(item.body, start, is_in_for)


def _statement_starts(body: Sequence[Token]) -> Iterator[tuple[int, bool]]:
    index, brackets = 0, list[str]()
    while index < len(body) - 1:
        text = body[index].text
        if text in CLASS_KEYS:  # the members of a local class are no variables
            end = next((at for at in range(index, len(body)) if body[at].text in ("{", ";", ")", "=")), index)
            index = closer(body, end) + 1 if body[end].text == "{" else index + 1
            continue
        brackets = [*brackets, text] if text in ("(", "{") else brackets[:-1] if text in (")", "}") else brackets
        if text in ("{", ";", "}") and brackets[-1:] == ["{"] or (text == "(" and body[index - 1].text == "for"):
            yield index + 1, text == "("
        index += 1


def _markers(body: Sequence[Token], start: int, is_in_for: bool) -> Iterator[Edit]:
    if body[start].text in _NOT_IN_A_LOCAL or not (body[start].text.isidentifier() or body[start].text == "::"):
        return
    end = next((at for at, _ in outermost(body, start) if body[at].text in (";", "}", ")")), start)
    if body[end].text != ";" or (is_in_for and body[end + 1].text == ";"):
        return
    parts = [[part[at].text for at, _ in outermost(part)] for part in split(body[start:end])]
    shapes = ["".join("w" if word.isidentifier() else word[0] for word in part) for part in parts]
    if _FIRST_DECLARATOR.match(shapes[0]) and _NOT_IN_A_LOCAL.isdisjoint(parts[0]):
        for words, shape in zip(parts, shapes):
            if _WITHOUT_VALUE.fullmatch(shape):
                call = f" __wb::__unset({words[shape.rindex('w')]}){',' if is_in_for else ';'}"
                yield Edit(body[end].end, body[end].end, call)
