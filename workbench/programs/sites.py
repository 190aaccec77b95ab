"""Where in the user's source a call came from, and what the source says there."""

import os
import re
import struct
import subprocess
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from ..analysis.findings.control_structure import enclosing
from ..compiler.source.tokens import Token, closer, spell, split, texts, tokenize
from .building.executable import Executable
from .processes import started

_API = re.compile(r"(?:\w+ )?((?:cuda|cublas|cu)[A-Z]\w*?)(?:_v\d|_pt[sd][sz])*(?:[<(].*)?")
_BRANCHING = {"if", "else", "for", "while", "case", "break", "continue", "goto", "{", "}"}
_CAST = r"\b\w+_cast\s*<[^()]*>|\([\w: ]+(\*\s*)+&?\)"


class Place(NamedTuple):
    file: str
    line: int
    function: str = ""


class SourceFile:
    def __init__(self, text: str, label: str) -> None:
        self.text, self.lines = text, text.split("\n")
        self.label = label  # its name, or "" for a program's only source

    @cached_property
    def tokens(self) -> list[Token]:
        return tokenize(self.text)[0]

    @cached_property
    def macros(self) -> dict[str, list[Token]]:
        """What follows each one's name."""
        return {each.tokens[0].text: each.tokens[1:] for each in tokenize(self.text)[1] if each.name == "define"}

    def statements(self, line: int) -> range:
        """The positions of the tokens from the start of a line to the end of its last statement."""
        start = sum(len(text) + 1 for text in self.lines[: line - 1])
        offsets = (start, start + len(self.lines[line - 1]))
        first, end = (bisect_left(self.tokens, offset, key=lambda token: token.start) for offset in offsets)
        while 0 < end < len(self.tokens) and self.tokens[end - 1].text not in ";{}":
            end += 1
        return range(first, end)

    def pointee(self, name: str, line: int) -> str:
        """The `float` of the last `float *name`, or `float *other, *name`, up to a line."""
        words = texts(self.tokens[: self.statements(line).stop])
        for at in (at for at in reversed(range(2, len(words))) if words[at - 1 : at + 1] == ["*", name]):
            start = next((index + 1 for index in reversed(range(at)) if words[index] in ";{}"), 0)
            if words[at - 2] == "," and words[start:at].count("(") == words[start:at].count(")"):
                spelled = list(takewhile(str.isidentifier, words[start:]))
                return " ".join(spelled if words[start + len(spelled)] == "*" else spelled[:-1])
            if words[at - 2].isidentifier() and words[at - 2] not in ("sizeof", "return", "else"):
                return " ".join(reversed([*takewhile(str.isidentifier, reversed(words[start : at - 1]))]))
        return ""


@dataclass(eq=False)
class Site:
    """A call. `places` is the user's line that makes it, then those of the calls that led there."""

    callee: str  # the CUDA function as the user spells it, or "" if a library made the call
    places: Sequence[Place]
    files: Mapping[str, SourceFile]
    rank: int = 0  # among the calls of the same function on its line
    template_argument: str = ""  # the `float` of `cudaMalloc<float>`, or of `device_vector<float>`

    def __str__(self) -> str:
        if not self.places:
            return "a line of a library"
        label = self.files[self.places[0].file].label
        return f"line {self.line}" + f" of {label}" * bool(label)

    @property
    def line(self) -> int:
        return self.places[0].line if self.places else 0

    @property
    def text(self) -> str:
        return self._text(self.places[0]) if self.places else ""

    def argument(self, position: int) -> str:
        """As the user wrote it, but for casts; or "" if the source does not show."""
        return re.sub(_CAST, "", self.arguments[position]).strip() if position < len(self.arguments) else ""

    @cached_property
    def _call(self) -> tuple[list[Token], int] | None:
        """The tokens of the file, and the position of the function's name."""
        if not self.places:
            return None
        file = self.files[self.places[0].file]
        found = [at for at in file.statements(self.places[0].line) if file.tokens[at].text == self.callee]
        if found:
            return file.tokens, found[self.rank % len(found)]
        for at in file.statements(self.line):  # or else those of a macro that makes a statement of it
            body = file.macros.get(file.tokens[at].text, [])
            if self.callee in texts(body) and file.tokens[at - 1].text in (";", "{", "}", ")", "else"):
                return [*body, Token(";", 0)], texts(body).index(self.callee)
        return None

    @cached_property
    def arguments(self) -> list[str]:
        if self._call is None:
            return []
        tokens, at = self._call
        opening = closer(tokens, at + 1) + 1 if tokens[at + 1].text == "<" else at + 1
        return [spell(part) for part in split(tokens[opening + 1 : closer(tokens, opening)])]

    @cached_property
    def launch_arguments(self) -> list[str]:
        """Those of `kernel<<<...>>>(...)`."""
        file = self.files[self.places[0].file] if self.places else None
        for at in file.statements(self.line) if file else ():
            if file and texts(file.tokens[at - 3 : at + 1]) == [">", ">", ">", "("]:
                return [spell(part) for part in split(file.tokens[at + 1 : closer(file.tokens, at)])]
        return []

    @cached_property
    def ignores_result(self) -> bool:
        """Whether the call is a statement by itself, or is assigned to a variable that nothing reads."""
        if self._call is None:
            return False
        tokens, at = self._call
        start = next((index + 1 for index in range(at - 1, -1, -1) if tokens[index].text in ";{}"), 0)
        before = [";", *(text for text in texts(tokens[start:at]) if text != "::")]
        after = texts(tokens[closer(tokens, at + 1) + 1 :][:1])
        if before.count("(") > before.count(")") or after not in ([";"], [","]) or {"?", "return"} & {*before}:
            return False
        if before[-1] == "=" and before[-2].isidentifier() and before[-3] not in ("*", ".", "->"):
            return self._is_never_read(before[-2], texts(tokens[at:]))
        return before[-1] in (";", ")", ",", ":", "else", "do")

    def _is_never_read(self, name: str, following: list[str]) -> bool:
        """Only where the source leaves no doubt: the local variable is next assigned, or not mentioned again."""
        file = self.files[self.places[0].file]
        text, declaration = file.text, rf"[ \t{{](cuda\w+|auto) {name}\b"
        bodies = (texts(body) for body in file.macros.values() if name in texts(body))
        if not all(re.search(declaration, code) for code in (text, *map(" ".join, bodies))):  # a macro may read it
            return False
        if name not in following:
            return not any(each.is_loop for each in enclosing(text).get(self.line, ()))
        at = following.index(name)
        return following[at + 1] == "=" and _BRANCHING.isdisjoint(following[:at])

    @cached_property
    def variable(self) -> str:
        """What the user calls the memory that this call allocates. A helper's caller knows it by a better name."""
        for inner, outer in reversed(list(zip(self.places, self.places[1:]))):
            helper = re.escape(re.sub(r"[<(].*", "", inner.function).split(" ")[-1].split("::")[-1])
            given = rf"([\w.]+)\s*=\s*{helper}\b[^(=]*\(|\b{helper}\b[^(=]*\([^,;]*&\s*([\w.]+)"
            if len(names := re.findall(given, self._text(outer))) == 1 and self._is_handed_back:
                return "".join(names[0])
        if self.arguments:
            return re.sub(rf"{_CAST}|[\s()&*]|this->", "", self.arguments[0])
        declared = re.findall(r"(?:>\s+|\),\s*)(\w+)\s*[=({;]", self.text) if "_vector" in self.text else []
        return declared[self.rank % len(declared)] if declared else "memory"

    @property
    def _is_handed_back(self) -> bool:
        """Whether the function that makes the call returns the pointer, or stores it through a parameter."""
        if not self.arguments or "&" not in self.arguments[0]:
            return bool(self.arguments)
        name = re.escape(re.sub(rf"{_CAST}|[\s()&*]", "", self.arguments[0]))
        following = "\n".join(self.files[self.places[0].file].lines[self.places[0].line - 1 :][:8])
        return re.search(rf"\breturn\b[^;,\[]*\b{name}\)?;", following) is not None

    @cached_property
    def pointee(self) -> str:
        """The type of the variable's elements: as a template was given it, or else by its nearest declaration."""
        if self.template_argument:
            return self.template_argument
        word = re.findall(r"\w+", re.sub(r"\[.*?\]", "", f"_ {self.variable}"))[-1]
        types = (self.files[place.file].pointee(word, place.line) for place in reversed(self.places))
        return next(filter(None, types), "")

    def counts_bytes(self, expression: str, depth: int = 3) -> bool:
        """Whether a size has `sizeof` in it, or in what defines it."""
        definition = r"\b{0}\s*=([^=;]*)|#define\s+{0}\b(.*)"
        definitions = (
            "".join(found)
            for word in re.findall(r"[A-Za-z_]\w*", expression)
            for file in self.files.values()
            for found in re.findall(definition.format(word), file.text)
        )
        return "sizeof" in expression or (depth > 0 and any(self.counts_bytes(each, depth - 1) for each in definitions))

    def _text(self, place: Place) -> str:
        return self.files[place.file].lines[place.line - 1]


class Sites:
    """Looks return addresses up in the executable's line tables, through a running `addr2line`."""

    def __init__(self, addr2line: subprocess.Popen, built: Executable) -> None:
        self.sources = list(built.recipe.sources)  # the rest of `files` are headers
        labels = {name: "" if [name] == self.sources else os.path.basename(name) for name in built.texts}
        self.files = {name: SourceFile(text, labels[name]) for name, text in built.texts.items()}
        self._addr2line = addr2line
        self._names = {os.path.abspath(name): name for name in built.texts}
        self._places: dict[int, list[Place]] = {}
        self._sites: dict[tuple[str, bytes], Site] = {}
        self._calls: dict[tuple[str, str, int], list[int]] = {}  # the addresses seen for a function on a line

    def site(self, function: str, frames: bytes, code: range) -> Site:
        if (function, frames) not in self._sites:
            addresses = [address for (address,) in struct.iter_unpack("Q", frames) if address in code]
            stack = [(address, place) for address in addresses for place in self._places_at(address - 1 - code.start)]
            self._sites[function, frames] = self._site(function, stack)
        return self._sites[function, frames]

    def _places_at(self, offset: int) -> list[Place]:
        """An instruction's line, then those that it was inlined at."""
        if offset not in self._places:
            self._places[offset] = list(self._look_up(offset))
        return self._places[offset]

    def own_name(self, path: str) -> str:
        return self._names.get(os.path.abspath(path), path)

    def _site(self, function: str, stack: Sequence[tuple[int, Place]]) -> Site:
        own = [index for index, (_, place) in enumerate(stack) if place.file in self.files]
        own = [index for index in own if 0 < stack[index][1].line <= len(self.files[stack[index][1].file].lines)]
        if not own:
            return Site("", [], self.files)
        # CUDA's headers wrap some functions in templates and overloads, under the names that users write.
        (address, place), wrapper = stack[own[0]], stack[own[0] - 1][1] if own[0] else None
        if (
            wrapper
            and wrapper.line
            and not (wrapper.file.endswith("cuda_runtime.h") and stack[own[0] - 1][0] == address)
        ):
            function = wrapper.function
        elif "cudaMallocHost" in self.files[place.file].lines[place.line - 1]:  # an inlined wrapper has no name
            function = function.replace("cudaHostAlloc", "cudaMallocHost")
        callee = match[1] if (match := _API.fullmatch(function)) else ""
        seen = self._calls.setdefault((callee, place.file, place.line), [])
        if address not in seen:
            seen.append(address)
        given = re.findall(r"^[^<(]*<([\w *]+)[,>]", wrapper.function if wrapper else "")
        return Site(callee, [stack[index][1] for index in own], self.files, seen.index(address), "".join(given))

    def _look_up(self, offset: int) -> Iterator[Place]:
        """Each answer starts with its address, so asking about 0 as well marks where the first ends."""
        requests, answers = self._addr2line.stdin, self._addr2line.stdout
        assert requests and answers
        print(f"{offset:x}\n0", file=requests, flush=True)
        answers.readline()
        while (function := answers.readline()) and not function.startswith("0x"):
            file, _, line = answers.readline().partition(" (discriminator")[0].strip().rpartition(":")
            yield Place(self.own_name(file), int(line) if line.isdigit() else 0, function.strip())
        answers.readline(), answers.readline()


@contextmanager
def sites_of(built: Executable) -> Iterator[Sites]:
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with started(["addr2line", "-aifCe", str(built.path)], errors="replace", **streams) as addr2line:
        yield Sites(addr2line, built)
