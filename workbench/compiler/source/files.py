"""Source text as people save and paste it."""

import codecs
import os
import re
import sys
from itertools import accumulate
from pathlib import Path

from ...errors import CompileError

MAX_SOURCE_CHARACTERS = 2 << 20
MAX_OPERATORS = 20_000
MAX_NESTING = 2000
MAX_FILE_BYTES = 256 << 20  # notebooks hold pictures

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"),
)  # fmt: skip
_BRACKET = re.compile(r"[][(){}]")

# Web pages and word processors leave these behind. Strings and comments keep theirs.
_ODD_SPACES = re.compile("[\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufeff\x1a]")
# On Windows, NVRTC finds no file by a name that is not ASCII, even one held in memory.
_NOT_FOR_NVRTC = re.compile(r'["\\\n\ud800-\udfff]|^-' + r"|[^\0-\x7f]" * (sys.platform == "win32"))
_STRING_OR_ODD = re.compile(rf'"(?:\\.|[^"\\\n])*"|{_ODD_SPACES.pattern}|{_INVISIBLE.pattern}')


def read_source(path: str | os.PathLike[str]) -> str:
    """The text of a file, with plain newlines."""
    try:
        data = bytearray()
        with open(os.path.expanduser(path), "rb") as file:
            while len(data) <= MAX_FILE_BYTES and (piece := file.read(1 << 20)):  # a read takes all that it asks for
                data += piece
    except OSError as error:
        raise CompileError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise CompileError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
    text = _decode(data).removesuffix("\0")  # NVRTC ends its PTX with one
    if "\0" in text:
        raise CompileError(f"{path} is not a text file.")
    return _plain_newlines(text)


def working_folder() -> Path:
    """If it has been deleted, a path with no files in it."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path(os.devnull)


def name_for_nvrtc(path: str) -> str:
    """A file's name, with what cannot stand in an #include, in UTF-8 or on a command line escaped as in a URL."""
    return _NOT_FOR_NVRTC.sub(lambda odd: "".join(f"%{byte:02X}" for byte in os.fsencode(odd[0])), path)


def clean(source: str) -> str:
    """The same program on the same lines, without the characters that pasting adds."""
    if not isinstance(source, str):
        raise CompileError(f"The source must be a string, not {type(source).__name__}. For a file, use wb.load(path).")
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
    # These two would overflow the compiler's stack.
    if max(accumulate(1 if bracket in "([{" else -1 for bracket in _BRACKET.findall(source)), default=0) > MAX_NESTING:
        raise CompileError(f"Brackets nest over the limit of {MAX_NESTING:,} deep. Split the expression.")
    if max(map(len, re.split("[;,{}]", re.sub(r"[\w\s.()\[\]]+", "", source)))) > MAX_OPERATORS:
        raise CompileError(f"An expression is over the limit of {MAX_OPERATORS:,} operators. Split it.")


def _plain_newlines(text: str) -> str:
    text = text.removeprefix("\ufeff")
    return re.sub(r"(?<!\r)\r+\n|\r", "\n", text) if "\r" in text else text


def _decode(data: bytearray) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    if data[:2].count(0) == 1:  # UTF-16 with no mark, starting with an ASCII character
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
