"""Which branches and loops each line of CUDA source lies in. PTX cannot say: loops are unrolled and exits merged."""

import re
from collections import defaultdict
from typing import NamedTuple

_LOOPS = ("for", "while", "do")
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\b(?:if|else|for|while|do|switch)\b|[{}();\n]""",
    re.DOTALL,
)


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
    first_line, line, parentheses = 1, 1, 0
    for match in _TOKEN.finditer(source):
        token = match[0]
        line += token.count("\n")
        if token in "()":
            parentheses = max(parentheses + (1 if token == "(" else -1), 0)
        elif token.isalpha() and not parentheses:
            pending.append(Construct(token, match.start()))
        elif token in "{};" and not parentheses:
            for each in range(min(first_line, line), line + 1):
                by_line[each].update(pending, *braces)
            braces = [*braces, pending] if token == "{" else braces[:-1] if token == "}" else braces
            pending, first_line = [], line + 1
    return by_line
