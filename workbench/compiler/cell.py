"""A cell or file with its headers and flags, and the text that NVRTC is given in its place."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import cute, nvrtc
from .diagnostics import CELL, Diagnostic
from .options import Options
from .source.files import name_for_nvrtc, working_folder
from .source.host_code import HostCode
from .source.includes import SourceFile, Sources
from .source.tokens import Edit, apply, blank, texts, words_of
from .supplied import prelude, supplied_headers
from .toolchain import header_folders

_PRELUDE = "workbench_prelude.h"
# These macros configure libraries, so they come first. Others follow the prelude, whose headers have their own T and N.
_LIBRARY_MACRO = re.compile(r"_|NDEBUG$|(CUDA|CUB|CCCL|LIBCUDACXX|THRUST|NV)_")


@dataclass(frozen=True)
class Instantiation:
    """A template's name expression, and any text that it needs added to the source."""

    expression: str
    insertions: Mapping[SourceFile, Sequence[Edit]] = field(default_factory=dict)
    ending: str = ""


class Cell:
    def __init__(self, text: str, options: Options, headers: Mapping[str, str], path: Path | None) -> None:
        self.options = options
        self.name = name_for_nvrtc(path.name) if path else CELL
        home = path.absolute().parent if path else working_folder()
        self.sources = Sources(self.name, text, home, headers, options)
        self.host = HostCode(self.sources.files, self.sources.macros, options.default_device)
        self.kernels = [(file, *found) for file in self.sources.files for found in self.host.kernels(file)]
        # A program's own headers are often left behind when it is pasted, and its kernels seldom need them.
        self.missing = [name for file in self.sources.files for name in file.missing if self.host.is_program]
        self.texts = {file.name: file.outline.text for file in self.sources.files}
        self.uses_cute = any(name.startswith(("cute/", "cutlass/")) for name in self.sources.included)

    def request(
        self,
        arch: str,
        instantiation: Instantiation | None,
        flags: Sequence[str],
        edits: Mapping[SourceFile, Sequence[Edit]] | None = None,
    ) -> nvrtc.Request:
        extra = instantiation or Instantiation("")
        prepared = {}
        for file in self.sources.files:
            removals = [*blank(self.host.removed(file)), *(file.missing.values() if self.missing else ())]
            additions = [*extra.insertions.get(file, ()), *(edits or {}).get(file, ())]
            prepared[file.name] = apply(file.outline.text, [*file.edits, *removals, *additions])
        text = f"{prepared.pop(self.name)}\n\n{extra.ending}\n"
        words = [*self.device_words(), *words_of(f"{extra.expression} {extra.ending}")]
        early = {name: text for name, text in self.options.macros.items() if _LIBRARY_MACRO.match(name)}
        late = "".join(f"#define {name} {text}\n" for name, text in self.options.macros.items() if name not in early)
        prepared[_PRELUDE] = prelude(words, self._declared_names(), self.sources.included) + late
        has_standard = any(flag.startswith("-std=") for flag in self.options.flags)
        options = (
            f"-arch={arch}",
            "-default-device",  # so that constexpr functions and constants need no mark
            "--device-int128",
            *(() if has_standard else ("-std=c++17",)),
            *flags,
            *self.options.flags,
            *(f"-D{name}={value}" for name, value in early.items()),
            *(f"-I{folder}" for folder in self.options.folders),
            *(f"--pre-include={name}" for name in (_PRELUDE, *self.sources.pre_includes)),
        )
        expressions = (extra.expression,) if instantiation else ()
        headers = supplied_headers() | prepared
        if self.uses_cute:
            headers |= cute.mended_headers([*self.options.folders, *header_folders()])
        return nvrtc.Request(self.name, text, options, headers, expressions, self.sources.fingerprint)

    def device_words(self) -> list[str]:
        words: list[str] = []
        for file in self.sources.files:
            removed = self.host.removed(file)
            words += [token.text for token in file.outline.tokens if token not in removed]
            for directive in file.outline.directives:
                if directive.name in ("if", "elif", "define"):
                    words += texts(directive.tokens)
        return words + words_of(" ".join(self.options.macros.values()))

    def _declared_names(self) -> set[str]:
        names = set(self.sources.macros)
        for file in self.sources.files:
            removed = set(self.host.items[file])
            for item in file.outline.items:
                if item.kind != "other" and item not in removed and not item.scope:
                    names |= item.declared_names
        return names

    def give_up_host_code(self, errors: Sequence[Diagnostic]) -> bool:
        """Types and constants that only the host code used may well need what has been passed over."""
        if not self.host.is_program and not any(name.isidentifier() for name in self.sources.included):  # <vector>
            return False
        given_up = False
        for file in self.sources.files:
            starts = [0, *(match.end() for match in re.finditer(r"\n|\Z", file.outline.text))]
            for error in errors:
                if error.file == file.name and 0 < error.line < len(starts):
                    start, end = starts[error.line - 1 : error.line + 1]
                    if error.column is not None and file.outline.text[start:end].isascii():
                        start, end = start + error.column, start + error.column + 1
                    given_up |= self.host.give_up(file, start, end)
        return given_up
