"""Follows a source's #include lines to the user's own files."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ..options import Options
from ..supplied import is_passed_over, supplied_headers
from ..toolchain import header_folders
from .files import check_size, clean, name_for_nvrtc, read_source, working_folder
from .outline import Macro, Outline, outline
from .tokens import Directive, Edit, tokenize

# More files than this are a library, which NVRTC reads as it is. Fewer are treated like the cell.
_MOST_OWN_FILES = 32
_INCLUDE_LINE = re.compile(rb'^[ \t]*#[ \t]*include(?:[ \t]*[<"]([^>"\n]+)[>"])?', re.M)
_MACRO_NAME = re.compile(
    r"__|[A-Z]"
)  # NVRTC takes one for the suffix of a string that it touches: extern "C"__global__
_DEVICE_LIBRARY = re.compile(r"(cute|cutlass|cuda|cub|cupy)/|curand_kernel|cuda_[fb][pf]|mma\.h|cooperative_groups")


@dataclass(eq=False)
class SourceFile:
    name: str  # as NVRTC knows it
    outline: Outline
    edits: list[Edit] = field(default_factory=list)  # such as those of its #include lines
    missing: dict[str, Edit] = field(default_factory=dict)  # includes that are nowhere, and how to remove each
    libraries: dict[str, Edit] = field(default_factory=dict)  # includes that NVRTC reads by itself, likewise


class Sources:
    """The cell, then each header of the user's that it includes."""

    def __init__(self, name: str, text: str, home: Path, cells: Mapping[str, str], options: Options) -> None:
        self.files: list[SourceFile] = []
        self.macros = {name: Macro(None, tokenize(body)[0]) for name, body in options.macros.items()}
        self.included: set[str] = set()  # every name, as written
        self.fingerprint: str | None = ""
        self._folders, self._cells, self._names = options.folders, cells, {name}
        self._large: set[str] = set()
        self.pre_includes = [self._follow(header, [home]) or header for header in options.pre_includes]
        self._add(name, text, home)
        self.files.insert(0, self.files.pop())

    def _add(self, name: str, text: str, folder: Path) -> None:
        check_size(text)
        if "__has_include" in text:
            self.fingerprint = None
        file = SourceFile(name, outline(text, self.macros))
        known = len(self.macros)
        for directive in file.outline.directives:
            if directive.name == "include":
                self._include(file, directive, folder)
        if len(self.macros) > known:
            file.outline = outline(text, self.macros)
        for before, after in pairwise(file.outline.tokens):
            if before.end == after.start and before.text.endswith('"') and _MACRO_NAME.match(after.text):
                file.edits.append(Edit(after.start, after.start, " "))
        self.macros |= file.outline.macros
        self.files.append(file)

    def _include(self, file: SourceFile, directive: Directive, folder: Path) -> None:
        line = file.outline.text[directive.start : directive.end]
        match = re.search(r'include\s*(<([^>\n]+)>|"([^"\n]+)")', line)
        if not match:
            self.fingerprint = None  # a macro names the file
            return
        header = match[2] or match[3]
        self.included.add(header)
        removal = Edit(directive.start, directive.end, "\n" * line.count("\n"))
        if name := self._follow(header, [folder] if match[3] else []):
            if name in self._large:
                file.libraries[name] = removal
            file.edits.append(Edit(directive.start + match.start(1), directive.start + match.end(1), f'"{name}"'))
        elif header in supplied_headers():
            return
        elif is_passed_over(header):
            file.edits.append(removal)
        elif not _DEVICE_LIBRARY.match(header):
            (file.libraries if _find(header, header_folders()) else file.missing)[header] = removal

    def give_up_library(self, culprit: str) -> bool:
        """Count as missing the first include that leads to this file, which does not compile."""
        folders, target = [*self._folders, *header_folders()], Path(culprit).resolve()
        for file in self.files:
            for header in file.libraries:
                if (start := _find(header, folders)) and any(path == target for path, _ in self._reach(start, folders)):
                    file.missing[header] = file.libraries.pop(header)
                    return True
        return False

    def _follow(self, header: str, nearby: list[Path]) -> str | None:
        """If this header is the user's, take it in, and give the name under which NVRTC will find it."""
        if header in self._cells:
            if header not in self._names:
                self._names.add(header)
                self._add(header, clean(self._cells[header]), nearby[0] if nearby else working_folder())
            return header
        path = _find(header, nearby) or (None if is_passed_over(header) else _find(header, self._folders))
        if path is None:
            return None
        name = name_for_nvrtc(path.as_posix())
        if name not in self._names:
            self._names.add(name)
            reached = dict(self._reach(path, self._folders))
            if len(reached) <= _MOST_OWN_FILES:
                self._add(name, clean(read_source(path)), path.parent)
                return name
            self._large.add(name)
            if self.fingerprint is not None:
                digests = [self.fingerprint, *(f"{path} {digest}" for path, digest in reached.items())]
                self.fingerprint = hashlib.sha256(os.fsencode("\n".join(digests))).hexdigest()
        return name

    def _reach(self, start: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, str]]:
        """Every file in these folders that `start` may include, with a digest of it."""
        seen, waiting = {start}, [start]
        while waiting:
            path = waiting.pop()
            data = read_source(path).encode()
            yield path, hashlib.sha256(data).hexdigest()
            for header in sorted(set(_INCLUDE_LINE.findall(data))):
                if not header:  # a macro names it, or this is #include_next
                    self.fingerprint = None
                elif (found := _find(header.decode(), [path.parent, *folders])) and found not in seen:
                    seen.add(found)
                    waiting.append(found)


def _find(header: str, folders: Sequence[Path]) -> Path | None:
    paths = (os.path.join(folder, header) for folder in folders)
    return next((Path(path).resolve() for path in paths if os.path.isfile(path)), None)
