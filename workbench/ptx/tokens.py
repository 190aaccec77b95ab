"""PTX text as a stream of tokens that knows its line numbers."""

import re
from typing import NoReturn

from ..errors import CompileError

_TOKEN = re.compile(
    r"""
      [\n,;]
    | [A-Za-z_$%][\w$]*(?:(?:\.|::)\w+)*                   # a name, or an opcode with its modifiers
    | //[^\n]* | /\*.*?(?:\*/|\Z)                          # comments
    | \.section\b[^{]{0,200}\{[^}]*\}?                     # debug information
    | \.(?:loc|file)\b[^\n]*                               # directives that end with their line
    | "(?:[^"\\\n]|\\.)*"
    | (?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)? | \d+[eE][-+]?\d+\b
    | \.\w+(?:::\w+)*                                      # a directive or a type
    | \d[\w$]*(?:(?:\.|::)\w+)*                            # any other number
    | << | >> | \S
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
END = ""


class Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[str] = []
        self._lines: list[int] = []
        self._position = 0
        line = 1
        for token in _TOKEN.findall(text):
            if token == "\n":
                line += 1
            elif token[0] in "/." and token.startswith(("//", "/*", ".section")):
                line += token.count("\n")
            else:
                self._tokens.append(token)
                self._lines.append(line)
        self._lines += [self._lines[-1] if self._lines else 1] * 2
        self._tokens += [END, END]

    @property
    def line(self) -> int:
        """The line of the token last taken."""
        return self._lines[max(self._position - 1, 0)]

    def peek(self) -> str:
        return self._tokens[self._position]

    def is_lone(self) -> bool:
        """Whether the next token is a whole operand, as most are."""
        return self._tokens[self._position + 1] in (",", ";")

    def take(self) -> str:
        token = self._tokens[self._position]
        if token == END:
            self.fail("the text ends too early; is a `;` or a `}` missing?")
        self._position += 1
        return token

    def accept(self, token: str) -> bool:
        found = self._tokens[self._position] == token
        self._position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"expected `{token}`, but found " + (f"`{self.peek()[:40]}`" if self.peek() else "the end"))

    def skip_statement(self) -> None:
        while self.take() != ";":
            pass

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        line = line or self.line
        shown = self._text.split("\n")[line - 1].strip()[:200]
        raise CompileError(f"Malformed PTX, line {line}: {problem}\n  {line} | {shown}")
