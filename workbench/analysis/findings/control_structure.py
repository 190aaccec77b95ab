"""Which branches and loops each line of CUDA source lies in. PTX cannot say: loops are unrolled and exits merged."""

from collections import defaultdict
from typing import NamedTuple

from ...compiler.source.tokens import tokenize

_LOOPS = ("for", "while", "do")
_BRANCHES = ("if", "else", "switch")


class Construct(NamedTuple):
    keyword: str
    position: int  # in the text

    @property
    def is_loop(self) -> bool:
        return self.keyword in _LOOPS


def enclosing(source: str) -> dict[int, set[Construct]]:
    """For each line, the constructs that govern any statement on it."""
    by_line: dict[int, set[Construct]] = defaultdict(set)
    braces: list[list[Construct]] = []
    pending: list[Construct] = []  # those of the statement in hand
    first_line, line, parentheses, counted = 1, 1, 0, 0
    for token, start in tokenize(source)[0]:
        line, counted = line + source.count("\n", counted, start), start
        if token in ("(", ")"):
            parentheses = max(parentheses + (1 if token == "(" else -1), 0)
        elif token in _LOOPS + _BRANCHES and not parentheses:
            pending.append(Construct(token, start))
        elif token in ("{", "}", ";") and not parentheses:
            for each in range(min(first_line, line), line + 1):
                by_line[each].update(pending, *braces)
            braces = [*braces, pending] if token == "{" else braces[:-1] if token == "}" else braces
            pending, first_line = [], line + 1
    return by_line
