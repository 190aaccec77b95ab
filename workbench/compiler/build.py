"""From source text to a Program: prepares the text, runs NVRTC, and explains a failure or adds the types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import CompileError
from ..ptx import parse
from . import cute, nvrtc, probes
from .architectures import NeedsNewerArch, alternatives, arch_demanded_by_cute, choose_arch
from .diagnostics import CELL, Diagnostic, fold, is_same_file, locate_in_ptx, parse_log, render
from .dwarf import read_debug_info
from .hints import Hints
from .host_code import HostCode
from .includes import SourceFile, Sources
from .options import Options
from .outline import Item, declarator_name
from .program import Program, Variable, untyped_program
from .supplied import prelude, supplied_headers
from .tokens import Edit, Token, apply, blank, texts, words_of
from .toolchain import header_folders

_PRELUDE = "workbench_prelude.h"
_MOST_ROUNDS = 8  # of giving up host code that does not compile


@dataclass(frozen=True)
class Instantiation:
    """A template's name expression, and any text that it needs added to the source."""

    expression: str
    insertions: Mapping[SourceFile, Sequence[Edit]] = field(default_factory=dict)
    ending: str = ""


class InstantiationError(CompileError):
    """The expression names no one kernel, as against naming one whose body does not compile."""


class Builder:
    def __init__(self, text: str, options: Options, headers: Mapping[str, str], path: Path | None) -> None:
        self.options = options
        self.name = path.name if path else CELL
        home = path.absolute().parent if path else Path.cwd()
        self.sources = Sources(self.name, text, home, headers, options)
        self.host = HostCode(self.sources.files, self.sources.macros, options.default_device)
        self.kernels = [(file, *found) for file in self.sources.files for found in self.host.kernels(file)]
        # A program's own headers are often left behind when it is pasted, and its kernels seldom need them.
        self.missing = [name for file in self.sources.files for name in file.missing if self.host.is_program]
        self._texts = {file.name: file.outline.text for file in self.sources.files}
        self._uses_cute = any(name.startswith(("cute/", "cutlass/")) for name in self.sources.included)

    def build(self, default_arch: str, instantiation: Instantiation | None = None) -> tuple[Program, Sequence[str]]:
        """The program, and the entry that the instantiation names."""
        arch, has_cubin = choose_arch(self.options.arch, default_arch, " ".join(self._device_words()))
        result = self._compile(arch, instantiation)
        if needed := self._other_arch(result, arch, instantiation):
            if self.options.arch or needed != f"{arch}a":
                raise NeedsNewerArch(self._errors(result, arch, instantiation) if not result.ok else "", arch, needed)
            result = self._compile(arch := needed, instantiation)
        if not result.ok:
            failures = [d for d in self._diagnostics(result) if d.is_error]
            in_expression = instantiation and failures and all(map(self._is_in_added_text, failures))
            raise (InstantiationError if in_expression else CompileError)(self._errors(result, arch, instantiation))
        program = untyped_program(parse(result.ptx), arch, result.log)
        program.cubin = result.cubin if has_cubin else None
        files = program.syntax.files.values()
        program.source_name = next((name for name in files if is_same_file(name, self.name)), self.name)
        lines = dict(re.findall(r"\.entry (\S+?)\([^{]*\{[^}]*?\.loc\s+\d+ (\d+)", result.ptx))
        for entry, kernel in program.kernels.items():
            kernel.line = int(lines.get(entry, 0))
        program.warnings = self._warnings(result)
        self._add_types(program, instantiation)
        return program, result.lowered

    def _compile(self, arch: str, instantiation: Instantiation | None) -> nvrtc.Result:
        for _ in range(_MOST_ROUNDS):
            result = nvrtc.run(self._request(arch, instantiation, ("-lineinfo", "-Xptxas=-v")))
            if result.ok or instantiation or not self._give_up_host_code(result):
                break
        return result

    def _give_up_host_code(self, result: nvrtc.Result) -> bool:
        """Types and constants that only the host code used may well need what has been passed over."""
        if not self.host.is_program and not any(name.isidentifier() for name in self.sources.included):  # <vector>
            return False
        given_up = False
        errors = [diagnostic for diagnostic in self._diagnostics(result) if diagnostic.is_error]
        for file in self.sources.files:
            starts = [0, *(match.end() for match in re.finditer(r"\n|\Z", file.outline.text))]
            for error in errors:
                if error.file == file.name and 0 < error.line < len(starts):
                    start, end = starts[error.line - 1 : error.line + 1]
                    if error.column is not None and file.outline.text[start:end].isascii():
                        start, end = start + error.column, start + error.column + 1
                    given_up |= self.host.give_up(file, start, end)
        return given_up

    def _other_arch(self, result: nvrtc.Result, arch: str, instantiation: Instantiation | None) -> str | None:
        if result.ok:
            return arch_demanded_by_cute(result.ptx, arch) if self._uses_cute else None
        return alternatives(arch, result.log, lambda other: self._compile(other, instantiation).ok)

    def _request(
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
        words = [*self._device_words(), *words_of(f"{extra.expression} {extra.ending}")]
        prepared[_PRELUDE] = prelude(words, self._declared_names(), self.sources.included)
        has_standard = any(flag.startswith("-std=") for flag in self.options.flags)
        options = (
            f"-arch={arch}",
            "-default-device",  # so that constexpr functions and constants need no mark
            "--device-int128",
            *(() if has_standard else ("-std=c++17",)),
            *flags,
            *self.options.flags,
            *(f"-D{name}={value}" for name, value in self.options.macros.items()),
            *(f"-I{folder}" for folder in self.options.folders),
            *(f"--pre-include={name}" for name in (_PRELUDE, *self.sources.pre_includes)),
        )
        expressions = (extra.expression,) if instantiation else ()
        headers = supplied_headers() | prepared
        if self._uses_cute:
            headers |= cute.mended_headers([*self.options.folders, *header_folders()])
        return nvrtc.Request(self.name, text, options, headers, expressions, self.sources.fingerprint)

    def _device_words(self) -> list[str]:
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

    def _diagnostics(self, result: nvrtc.Result) -> list[Diagnostic]:
        diagnostics = parse_log(result.log, self.name)
        for diagnostic in diagnostics:
            fold(diagnostic, self._texts)
        return diagnostics

    def _is_in_added_text(self, diagnostic: Diagnostic) -> bool:
        past_the_end = diagnostic.file == self.name and diagnostic.line > self._texts[self.name].count("\n") + 1
        return past_the_end or diagnostic.file == "__nv_name_map"

    def _errors(self, result: nvrtc.Result, arch: str, instantiation: Instantiation | None) -> str:
        errors = [diagnostic for diagnostic in self._diagnostics(result) if diagnostic.is_error]
        if instantiation and errors and all(map(self._is_in_added_text, errors)):
            return errors[0].message
        if "ptxas" in result.log:
            virtual = nvrtc.run(self._request(arch.replace("sm", "compute"), instantiation, ["-lineinfo"]))
            locate_in_ptx(errors, virtual.ptx, self._texts)
        errors = [error for error in errors if not (instantiation and self._is_in_added_text(error))]
        text = render(errors, self._texts, Hints(self.sources, self.host)) or result.log.strip()[-2000:]
        if self.missing:
            text += f"\nNot found, and perhaps needed: {', '.join(self.missing)}. Give the folder with -I."
        return text

    def _warnings(self, result: nvrtc.Result) -> str:
        # Kernels are used from Python, and constants may have been used by the host code.
        outer = {name for file in self.sources.files for item in file.outline.items for name in item.declared_names}
        warnings = []
        for diagnostic in self._diagnostics(result):
            unused = re.match(r'\w+ "(?:.*::)?(\w+).*" was (declared but never referenced|set but)', diagnostic.message)
            is_noise = (unused and unused[1] in outer) or "__wb_" in diagnostic.message
            if "dynamic initialization is not supported" in diagnostic.message and diagnostic.file in self._texts:
                line = self._texts[diagnostic.file].split("\n")[diagnostic.line - 1]
                is_noise = "barrier" in line or "pipeline" in line  # libcu++'s are meant to be declared so
            if diagnostic.file in (None, *self._texts) and not diagnostic.origin and not is_noise:
                warnings.append(diagnostic)
        return render(warnings, self._texts, lambda _: None)

    def _add_types(self, program: Program, instantiation: Instantiation | None) -> None:
        """Failure here never fails the cell: parameters keep their names, and the sizes that the PTX gives."""
        program.variables = self._own_variables(program)
        self._name_parameters(program)
        if not program.kernels and not program.variables:
            return
        typed = False
        for kept in self._debug_versions("__local_depot" in program.ptx):
            edits = {file: list(self._debug_edits(file, kept)) for file in self.sources.files}
            request = self._request(program.arch, instantiation, ("-G", "-w"), edits)
            options = tuple(option for option in request.options if not option.startswith(("-Xptxas", "-maxrreg")))
            result = nvrtc.run(replace(request, options=options))
            with suppress(Exception):
                if result.ok and not (typed and kept == "nothing"):
                    info = read_debug_info(result.cubin, set(program.kernels), set(program.variables), probes.PREFIX)
                    probes.add_types(program, info)
                    typed = True
                    if info.is_complete or kept != "declarations" or self._uses_cute:
                        return

    def _own_variables(self, program: Program) -> dict[str, Variable]:
        """Libraries bring thousands of constants, and the user's plain `const int` is no variable to read or assign."""
        words = set(self._device_words()).difference(self.host.plain_constants)
        return {s: v for s, v in program.variables.items() if words.issuperset(v.name.split("::"))}

    def _name_parameters(self, program: Program) -> None:
        written: dict[tuple[str, int], list[Item]] = {}
        for _, item, _ in self.kernels:
            written.setdefault((item.qualified_name, len(item.parameters)), []).append(item)
        for kernel in program.kernels.values():
            if len(items := written.get((kernel.name.partition("<")[0], len(kernel.parameters)), [])) == 1:
                names = map(declarator_name, items[0].parameters)
                kernel.parameters = tuple(p._replace(name=name or p.name) for p, name in zip(kernel.parameters, names))

    def _debug_versions(self, has_local_memory: bool) -> Sequence[str]:
        """What to keep of kernels' bodies, in the order to try. Whole, they tell the most, but are slow with -G."""
        in_bodies = sum(
            texts(item.head).count("__shared__") for _, k, _ in self.kernels for item in probes.statements(k)
        )
        hides_arrays = has_local_memory or self._device_words().count("__shared__") > in_bodies
        order = ("whole", "declarations") if hides_arrays else ("declarations", "whole")
        return ("declarations", "nothing") if self._uses_cute else (*order, "nothing")

    def _debug_edits(self, file: SourceFile, kept: str) -> Iterator[Edit]:
        kernels = [kernel for home, kernel, holder in self.kernels if home is file and kernel is holder]
        dropped: set[Token] = set()
        if kept != "whole":
            dropped = dropped.union(*(probes.unneeded_statements(k, kept == "declarations") for k in kernels))
            yield from probes.drop(file.outline, dropped)
        if kept != "nothing":
            yield from probes.shared_probes(file.outline, dropped | self.host.removed(file))
            yield from probes.parameter_probes(kernels, self._uses_cute)
