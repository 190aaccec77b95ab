"""A cell or file with its headers and flags, and the text that NVRTC is given in its place."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..ptx.syntax import Module
from . import arm, cute, nvrtc
from .diagnostics import CELL, Diagnostic
from .options import Options
from .source.declarations import may_erase_mistakes, unset_markers
from .source.files import name_for_nvrtc, working_folder
from .source.host_code import HostCode
from .source.includes import SourceFile, Sources
from .source.outline import Item
from .source.tokens import Edit, apply, blank, texts, words_of
from .supplied import as_for_nvcc, headers_for, platform_macros, prelude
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
        self.texts = {file.name: file.outline.text for file in self.sources.files}
        self.uses_cute = any(name.startswith(("cute/", "cutlass/")) for name in self.sources.included)
        self.left_out: dict[str, str] = {}  # kernels that cannot be compiled here, and why
        self._constexpr: set[Item] = set()  # constants that are declared `const`

    @property
    def missing(self) -> list[str]:
        """A program's own headers are often left behind when it is pasted, and its kernels seldom need them."""
        return [name for file in self.sources.files for name in file.missing if self.host.is_program]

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
            changes = [*file.edits, *removals, *self._promotions(file), *additions]
            prepared[file.name] = as_for_nvcc(apply(file.outline.text, changes))
        text = f"{prepared.pop(self.name)}\n\n{extra.ending}\n"
        words = [*self.device_words(), *words_of(f"{extra.expression} {extra.ending}")]
        early = {name: text for name, text in self.options.macros.items() if _LIBRARY_MACRO.match(name)}
        late = "".join(f"#define {name} {text}\n" for name, text in self.options.macros.items() if name not in early)
        declared = self._declared_names()
        prepared[_PRELUDE] = (
            platform_macros("".join(self.texts.values())) + prelude(words, declared, self.sources.included) + late
        )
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
        headers = headers_for(set(words) - declared) | arm.mended_headers() | prepared
        if self.uses_cute:
            headers |= cute.mended_headers([*self.options.folders, *header_folders()])
        return nvrtc.Request(self.name, text, options, headers, expressions, self.sources.fingerprint)

    def device_words(self) -> list[str]:
        words: list[str] = []
        for file in self.sources.files:
            removed = self.host.removed(file)
            words += [token.text for token in file.outline.tokens if token not in removed]
            words += [word for line in file.outline.directives if line.name == "define" for word in texts(line.tokens)]
        return words + words_of(" ".join(self.options.macros.values()))

    def unset_markers(self) -> dict[SourceFile, list[Edit]]:
        return {file: list(unset_markers(file.outline.items, self.host.removed(file))) for file in self.sources.files}

    def may_erase_mistakes(self, optimised: Module) -> bool:
        """Whether a -G build is worth compiling, to look for what the optimiser erased."""
        return may_erase_mistakes(self.device_words(), optimised) or any(self.unset_markers().values())

    def _declared_names(self) -> set[str]:
        names = set(self.sources.macros)
        for file in self.sources.files:
            removed = set(self.host.items[file])
            for item in file.outline.items:
                if item.kind != "other" and item not in removed and not item.scope:
                    names |= item.declared_names
        return names

    def item_at(self, diagnostic: Diagnostic) -> Item | None:
        """The declaration that a message points into."""
        file = next((file for file in self.sources.files if file.name == diagnostic.file), None)
        lines = file.outline.text.split("\n") if file else []
        if file is None or not 0 < diagnostic.line <= len(lines):
            return None
        start = sum(len(line) + 1 for line in lines[: diagnostic.line - 1])
        end = start + len(line := lines[diagnostic.line - 1])
        if diagnostic.column is not None and line.isascii():
            start, end = start + diagnostic.column, start + diagnostic.column + 1
        return next((i for i in file.outline.items if i.tokens[0].start < end and i.tokens[-1].end > start), None)

    def adapt(self, errors: Sequence[Diagnostic]) -> bool:
        """Remove a cause of these errors that nvcc would not have met. Says whether there was one."""
        return self._give_up_host_code(errors) or self._fold_constants(errors)

    def leave_out(self, error: Diagnostic, reason: str) -> bool:
        """Do without the function that has this error, and all that use it, if that leaves a kernel to compile."""
        item = self.item_at(error)
        items = self.host.users_of(item) if item and item.kind == "function" else set()
        remaining = [found for found in self.kernels if found[2] not in items]
        if not remaining or items <= self.host.left_out:
            return False
        where = f"line {error.line}" + f" of {error.file}" * (error.file != self.name)
        for name in (kernel.qualified_name for _, kernel, holder in self.kernels if holder in items):
            self.left_out[name] = f"{name} was left out, because of {where}. {reason}"
        self.kernels = remaining
        self.host.left_out |= items
        return True

    def _give_up_host_code(self, errors: Sequence[Diagnostic]) -> bool:
        if not self.host.is_program and not any(name.isidentifier() for name in self.sources.included):  # <vector>
            return False
        culprit = errors[0].file if errors else None
        if self.host.is_program and culprit and culprit not in self.texts and self.sources.give_up_library(culprit):
            return True
        at_fault = set(filter(None, map(self.item_at, errors)))
        given_up = [self.host.give_up(file, at_fault.intersection(file.outline.items)) for file in self.sources.files]
        return any(given_up)

    def _fold_constants(self, errors: Sequence[Diagnostic]) -> bool:
        """nvcc works out a `const float` that is made of others. NVRTC does only if those are constexpr."""
        unfolded = (self.item_at(error) for error in errors if error.message.startswith("dynamic initialization"))
        names = {token.text for item in unfolded if item for token in item.tokens[len(item.head) :]}
        names |= {token.text for name in names & self.sources.macros.keys() for token in self.sources.macros[name].body}
        names &= self.host.plain_constants
        found = {item for file in self.sources.files for item in file.outline.items if item.declared_names & names}
        found -= self._constexpr
        self._constexpr |= found
        return bool(found)

    def _promotions(self, file: SourceFile) -> list[Edit]:
        heads = (item.head for item in self._constexpr.intersection(file.outline.items))
        plain = (head for head in heads if not {"constexpr", "*"}.intersection(texts(head)))
        return [Edit(token.start, token.end, "constexpr") for head in plain for token in head if token.text == "const"]
