"""Splits CUDA C++ into tokens and preprocessor directives, and pairs its brackets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_WORD_OR_MARK = (
    rf"""R"(?P<fence>[^\s()\\]{{0,16}})\(.*?(?:\)(?P=fence)"|\Z)|{_STRING}|'(?:\\.|[^'\\\n]){{1,8}}'"""
    r"|\.?\d(?:[eEpP][+-]|'\w|[\w.])*|\w+|::|->|\.\.\.|##|&&|\|\||[=!]=|[^\s\\]"
)
_DIRECTIVE = rf"^[ \t]*\#(?:{_COMMENT}|{_STRING}|\\[ \t]*\n|[^\n])*"
_IN_FILE = re.compile(rf"(?P<comment>{_COMMENT})|(?P<directive>{_DIRECTIVE})|{_WORD_OR_MARK}", re.S | re.M)
_IN_DIRECTIVE = re.compile(rf"(?P<comment>{_COMMENT})|{_WORD_OR_MARK}", re.S)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Directive(NamedTuple):
    name: str  # "include"
    tokens: list[Token]  # after the name
    start: int
    end: int


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def tokenize(text: str) -> tuple[list[Token], list[Directive]]:
    """Both sides of an `#if` are kept, except after `#if 0`, and where each side opens the same brace."""
    tokens: list[Token] = []
    directives: list[Directive] = []
    open_ifs: list[tuple[int, bool]] = []  # the count of tokens at each, and whether its present side is skipped
    for match in _IN_FILE.finditer(text):
        skipping = any(skipped for _, skipped in open_ifs)
        if match["directive"]:
            words = _tokens_between(text, match.start(), match.end())[1:]
            name = words[0].text if words else ""
            if name in ("if", "ifdef", "ifndef"):
                open_ifs.append((len(tokens), texts(words) == ["if", "0"]))
            elif name in ("else", "elif") and open_ifs:
                first = open_ifs[-1][0]
                side = texts(tokens[first:])
                open_ifs[-1] = (first, side.count("{") != side.count("}"))
            elif name == "endif" and open_ifs:
                open_ifs.pop()
            elif not skipping:
                directives.append(Directive(name, words[1:], match.start(), match.end()))
        elif not match["comment"] and not skipping:
            tokens.append(Token(match[0], match.start()))
    return tokens, directives


def words_of(text: str) -> list[str]:
    """The tokens of a fragment such as a type or an expression."""
    return texts(_tokens_between(text, 0, len(text)))


def _tokens_between(text: str, start: int, end: int) -> list[Token]:
    return [Token(m[0], m.start()) for m in _IN_DIRECTIVE.finditer(text, start, end) if not m["comment"]]


def texts(tokens: Iterable[Token]) -> list[str]:
    return [token.text for token in tokens]


def spell(tokens: Sequence[Token]) -> str:
    """The tokens on one line, with a space wherever the source has a gap."""
    gaps = ["", *(" " * (after.start != before.end) for before, after in zip(tokens, tokens[1:]))]
    return "".join(gap + token.text for gap, token in zip(gaps, tokens))


def closer(tokens: Sequence[Token], index: int) -> int:
    """Where the bracket at `index` closes: the last token if it never does, and `index` if it is no bracket."""
    opening = tokens[index].text
    if opening == "<":
        return _angle_closer(tokens, index)
    if opening not in _CLOSERS:
        return index
    depth = 0
    for position in range(index, len(tokens)):
        depth += (tokens[position].text == opening) - (tokens[position].text == _CLOSERS[opening])
        if depth == 0:
            return position
    return len(tokens) - 1


def _angle_closer(tokens: Sequence[Token], index: int) -> int:
    """A `<` is a bracket if it follows a name and a `>` answers it within the statement."""
    depth, position = 0, index
    while position < min(len(tokens), index + 2000) and (text := tokens[position].text) not in (";", ")", "]", "}"):
        if text == "<":
            follows_name = position and tokens[position - 1].text.isidentifier()
            doubled = position + 1 < len(tokens) and tokens[position + 1].text in ("<", "=")
            depth += bool(follows_name and not doubled)
        depth -= text == ">"
        if depth == 0:
            return position
        position = (closer(tokens, position) if text in _CLOSERS else position) + 1
    return index


def outermost(tokens: Sequence[Token], start: int = 0) -> Iterator[tuple[int, int]]:
    """The first and last index of each token or whole bracketed group."""
    while start < len(tokens):
        last = closer(tokens, start)
        yield start, last
        start = last + 1


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    """The parts between those separators that are outside all brackets."""
    parts: list[list[Token]] = [[]]
    for first, last in outermost(tokens):
        if tokens[first].text == separator:
            parts.append([])
        else:
            parts[-1] += tokens[first : last + 1]
    return parts if tokens else []


def blank(tokens: Iterable[Token]) -> list[Edit]:
    """Edits that remove these tokens and move nothing else."""
    return [Edit(token.start, token.end, re.sub(r"[^\n]", " ", token.text)) for token in tokens]


def apply(text: str, edits: Iterable[Edit]) -> str:
    """Of edits that overlap, the first wins."""
    parts: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        if edit.start >= position:
            parts += text[position : edit.start], edit.text
            position = edit.end
    return "".join(parts) + text[position:]


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
