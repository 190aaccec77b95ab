"""Turns NVRTC's log into a few messages that point into the user's own text."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from .mangling import demangle

CELL = "cell.cu"  # the name of source that comes from no file
_MOST_SHOWN = 4
_LONGEST_MESSAGE = 300
_LONGEST_LINE = 140
_FRONT_END = re.compile(r"(?:(.+?)\((\d+)\)|At end of source): (?:[a-z-]+ )?(error|warning|note)(?: #[\w-]+)?: (.*)")
_BACK_END = re.compile(r"(?:ptxas|nvrtc:?|Command-line) (?:.*?line (\d+); )?(error|fatal|warning)\s*(?:#[\w-]+)?: (.*)")
_SERIALIZED = re.compile(r"ptxas .*?(wgmma\S* instructions are serialized.*?)(?: in| for)(?: the)? function '(.*)'")
_OTHER = re.compile(r"(?:\S+: )?(error|Error|warning): (.*)")
_NOISE = re.compile(
    r"Ptx assembly aborted|Error in parsing name expression|parsing restarts here|position-independent"
    r"|cannot be statically determined"
)


@dataclass
class Diagnostic:
    is_error: bool
    message: str
    file: str | None = None
    line: int = 0
    column: int | None = None
    ptx_line: int = 0
    details: list[str] = field(default_factory=list)
    origin: str = ""  # the library header that the message really comes from


def parse_log(log: str, main: str) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    current: Diagnostic | None = None
    for text in log.split("\n"):
        if (match := _FRONT_END.match(text)) and not text.startswith(" "):
            if match[3] != "note":
                found.append(
                    current := Diagnostic(match[3] == "error", match[4], match[1] or main, int(match[2] or -1))
                )
            elif current:
                current.details.append(f"note: {match[4]}")
                current.column = current.column or 0
        elif match := _SERIALIZED.match(text):  # to ptxas, this is only a remark
            reason = " ".join(match[1].split())
            found.append(Diagnostic(False, f"{match[2]} will be slow on a GPU. ptxas says: {reason}."))
        elif match := _BACK_END.match(text):
            found.append(Diagnostic(match[2] != "warning", match[3].strip(), ptx_line=int(match[1] or 0)))
            current = None
        elif match := _OTHER.match(text):
            found.append(Diagnostic(match[1] != "warning", match[2]))
        elif current and text.strip() == "^":
            if current.column is None:
                current.column = text.index("^") - 2
            del current.details[-1:]  # the source line, quoted
        elif current and text.startswith(" "):
            current.details.append(text.strip())
    return [diagnostic for diagnostic in found if not _NOISE.search(diagnostic.message)]


def fold(diagnostic: Diagnostic, own_files: Mapping[str, str]) -> None:
    """Move a message from deep in a library's templates to the user's line that led there."""
    if diagnostic.file is None or diagnostic.file in own_files:
        return
    for detail in diagnostic.details:
        if (match := re.search(r"at line (\d+) of (.+)$", detail)) and match[2].strip('"') in own_files:
            diagnostic.origin = f"{_short_path(diagnostic.file)}, line {diagnostic.line}"
            diagnostic.file, diagnostic.line, diagnostic.column = match[2].strip('"'), int(match[1]), None
            return


def locate_in_ptx(diagnostics: Sequence[Diagnostic], text: str, own_files: Mapping[str, str]) -> None:
    """Give the messages of ptxas the source lines of the instructions that they are about."""
    lines = text.split("\n")
    files = dict(re.findall(r'(?m)^\s*\.file\s+(\d+)\s+"(.*)"', text))
    for diagnostic in diagnostics:
        if unresolved := re.search(r"Unresolved extern function '(\w+)'", diagnostic.message):
            calls = (number for number, line in enumerate(lines, 1) if line.strip() == f"{unresolved[1]},")
            diagnostic.ptx_line = next(calls, 0)
        # An inlined instruction's `.loc` follows those of its callers, so the nearest in the user's files is right.
        for line in reversed(lines[: diagnostic.ptx_line]):
            if (loc := re.match(r"\s*\.loc\s+(\d+) ([1-9]\d*) (\d+)", line)) and loc[1] in files:
                if name := next((name for name in own_files if is_same_file(files[loc[1]], name)), None):
                    diagnostic.file, diagnostic.line, diagnostic.column = name, int(loc[2]), max(int(loc[3]) - 1, 0)
                    break


def is_same_file(in_ptx: str, name: str) -> bool:
    """NVRTC puts the working folder before a relative name, and escapes what is not ASCII."""
    path = codecs.escape_decode(in_ptx.encode(), "ignore")[0].decode(errors="replace")
    return f"/{path}".replace("\\", "/").endswith(f"/{name}")


def render(
    diagnostics: Sequence[Diagnostic], own_files: Mapping[str, str], hint: Callable[[Diagnostic], str | None]
) -> str:
    """The first message about each line; what follows on the same line is nearly always a consequence."""
    distinct: dict[object, Diagnostic] = {}
    for diagnostic in diagnostics:
        distinct.setdefault((diagnostic.file, diagnostic.line) if diagnostic.file else diagnostic.message, diagnostic)
    blocks, said = [], set[str | None]()
    for diagnostic in list(distinct.values())[:_MOST_SHOWN]:
        sentence = hint(diagnostic)
        blocks.append(_render_one(diagnostic, own_files) + (f"\n  {sentence}" if sentence not in {None, *said} else ""))
        said.add(sentence)
    if (more := len(distinct) - _MOST_SHOWN) > 0:
        blocks.append(f"... and {more} more {'error' if diagnostics[0].is_error else 'warning'}{'s' * (more > 1)}.")
    return "\n".join(blocks)


def _render_one(diagnostic: Diagnostic, own_files: Mapping[str, str]) -> str:
    kind = "" if diagnostic.is_error else "warning: "
    message = _shorten(re.sub(r"\b_Z\w+", lambda symbol: demangle(symbol[0]), diagnostic.message))
    if diagnostic.file is None:
        return kind + message
    if diagnostic.file not in own_files:
        is_generated = diagnostic.file.startswith(("__", "workbench_prelude"))
        place = "" if is_generated else f"{_short_path(diagnostic.file)}, line {diagnostic.line}: "
        return place + kind + message
    source = own_files[diagnostic.file].rstrip().split("\n")
    at_end = not 0 < diagnostic.line <= len(source)
    number = len(source) if at_end else diagnostic.line
    place = f"line {number}" if diagnostic.file == CELL else f"{PurePath(diagnostic.file).name}, line {number}"
    lines = [
        f"{place}: {kind}{message}",
        quote(source[number - 1], number, len(source[-1]) if at_end else diagnostic.column),
    ]
    lines += [f"  {_shorten(detail)}" for detail in diagnostic.details if re.match(r"(argument|operand) types", detail)]
    if diagnostic.origin:
        lines.append(f"  The compiler found this in {diagnostic.origin}, in a template that this line uses.")
    elif uses := [m for detail in diagnostic.details if (m := re.search(r'\[with (.*)\]"(?: at line (\d+))?', detail))]:
        caller = uses[0][2] if len(uses) > 1 or "__nv_name_map" not in uses[0].string else None
        lines.append(f"  With {_shorten(uses[0][1])}" + (f", as called on line {caller}." if caller else "."))
    return "\n".join(lines)


def quote(text: str, number: int, column: int | None) -> str:
    """A numbered line, and a caret under the column, which counts bytes, or under the line's start."""
    indent = len(text) - len(text.lstrip())
    column = indent if column is None else len(text.encode()[:column].decode(errors="ignore"))
    column, text = len(text[:column].expandtabs(4)), text.expandtabs(4).rstrip()
    if column > _LONGEST_LINE - 20:
        text, column = "..." + text[column - 57 :], 60
    text = text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "..."
    return f"  {number} | {text}\n  {' ' * len(str(number))} | {' ' * column}^"


def _shorten(message: str) -> str:
    """Long messages are long types, so their innermost template arguments go first."""
    message = re.sub(r" \(declared at line \d+ of [^)]*\)|__wb_std::|(?<=std::)__\d::", "", message)
    while len(message) > _LONGEST_MESSAGE and (shorter := re.sub(r"<[^<>]*>", "\0", message)) != message:
        message = shorter
    message = message.replace("\0", "<...>")
    return message if len(message) <= 2 * _LONGEST_MESSAGE else message[: 2 * _LONGEST_MESSAGE] + "..."


def _short_path(path: str) -> str:
    return re.split(r"include[/\\](?:cccl[/\\])?", path)[-1]
