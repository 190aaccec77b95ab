"""Source text as people save and paste it."""

import os
import re
import sys
from itertools import accumulate
from pathlib import Path

import webencodings

from ...errors import CompileError
from .tokens import words_of

MAX_SOURCE_CHARACTERS = 2 << 20
MAX_OPERATORS = 20_000
MAX_NESTING = 2000
MAX_FILE_BYTES = 256 << 20  # notebooks hold pictures

_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

# Web pages and word processors leave these behind. Strings and comments keep theirs.
_ODD_SPACES = re.compile("[\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufeff\x1a]")
# On Windows, NVRTC finds no file by a name that is not ASCII, even one held in memory.
_NOT_FOR_NVRTC = re.compile(r'["\\\n\ud800-\udfff]|^-' + r"|[^\0-\x7f]" * (sys.platform == "win32"))
_STRING_OR_ODD = re.compile(rf'"(?:\\.|[^"\\\n])*"|{_ODD_SPACES.pattern}|{_INVISIBLE.pattern}')


def read_source(path: str | os.PathLike[str]) -> str:
    """The text of a file, with plain newlines. It is UTF-8 unless a byte order mark says otherwise."""
    file = Path(os.path.expanduser(path))
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise CompileError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
        if not file.is_file():
            raise CompileError(f"Cannot read {path}: it is not a file.")
        text = webencodings.decode(file.read_bytes(), "utf-8")[0].removesuffix("\0")  # NVRTC's PTX ends with one
    except OSError as error:
        raise CompileError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise CompileError(f"{path} is not a text file. If it is source, save it as UTF-8.")
    return _plain_newlines(text)


def working_folder() -> Path:
    """If it has been deleted, a path with no files in it."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path(os.devnull)


def name_for_nvrtc(path: str) -> str:
    """A file's name, with what cannot stand in an #include, in UTF-8 or on a command line escaped as in a URL."""
    return _NOT_FOR_NVRTC.sub(lambda odd: "%" + os.fsencode(odd[0]).hex("%").upper(), path)


def clean(source: str) -> str:
    """The same program on the same lines, without the characters that pasting adds."""
    if "\0" in source:
        line = source.count("\n", 0, source.index("\0")) + 1
        raise CompileError(f"line {line} holds a NUL character. If this is a UTF-16 file, read it with wb.load(path).")
    source = _plain_newlines(source).encode(errors="replace").decode()
    if source.isascii() and "\x1a" not in source:
        return source
    return _STRING_OR_ODD.sub(lambda m: m[0] if m[0][0] == '"' else " " * bool(_ODD_SPACES.match(m[0])), source)


def check_size(source: str) -> None:
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise CompileError(
            f"The source has {len(source):,} characters, over the limit of {MAX_SOURCE_CHARACTERS:,}. "
            "Pass large tables to the kernel as arrays."
        )
    words = words_of(source)  # too deep an expression would overflow the compiler's stack
    if max(accumulate(_NESTING.get(word, 0) for word in words), default=0) > MAX_NESTING:
        raise CompileError(f"Brackets nest over the limit of {MAX_NESTING:,} deep. Split the expression.")
    marks = "".join(word[0] for word in words if word[0] in "+-*/%<>=!~&|^?:;,{}")
    if max(map(len, re.split("[;,{}]", marks))) > MAX_OPERATORS:
        raise CompileError(f"An expression is over the limit of {MAX_OPERATORS:,} operators. Split it.")


def _plain_newlines(text: str) -> str:
    return re.sub(r"(?<!\r)\r+\n|\r", "\n", text) if "\r" in text else text
