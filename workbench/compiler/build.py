"""From a cell to a Program: runs NVRTC, then explains its failure or gathers what it made."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from ..errors import CompileError, Unsupported
from ..ptx import parse
from . import nvrtc
from .architectures import NeedsNewerArch, choose_arch, dead_ends, needed_arch
from .cell import Cell, Instantiation
from .debug_build import DebugBuild, own_files, read_debug_build
from .diagnostics import Diagnostic, fold, locate_in_ptx, parse_log, render
from .hints import NO_DEVICE_RUNTIME, Hints
from .lost_variables import lost_variables
from .options import arch_number
from .program import Program, untyped_program
from .source.declarations import UNSET_HEADER
from .source.includes import SourceFile
from .source.templates import COPY_OF, template_copies
from .source.tokens import Edit
from .type_compile import add_types

_FLAGS = ("-lineinfo", "-Xptxas=-v")
_FIRST_LINE_OF_ENTRY = re.compile(r"\.entry (\S+?)\([^{]*\{[^}]*?\.loc\s+\d+ (\d+)")
_MISREAD = re.compile(r'attribute "\w+" does not apply here|incomplete type "void"')
_UNUSED = re.compile(r'\w+ "(?:.*::)?(\w+).*" was (declared but never referenced|set but)')


class InstantiationError(CompileError):
    """The expression names no one kernel, as against naming one whose body does not compile."""


def build(cell: Cell, default_arch: str, instantiation: Instantiation | None = None) -> tuple[Program, Sequence[str]]:
    """The program, and the entry that the instantiation names."""
    arch = choose_arch(cell.options.arch, default_arch, " ".join(cell.device_words()))
    result = _compile(cell, arch, instantiation)
    needed = needed_arch(arch, result, lambda other: _compile(cell, other, instantiation), partial(_stubs, cell))
    if needed == f"{arch}a" and not cell.options.arch:
        result = _compile(cell, arch := f"{arch}a", instantiation)
    elif needed:
        raise NeedsNewerArch("" if result.ok else str(_failure(cell, result, arch, instantiation)), arch, needed)
    if not result.ok:
        raise _failure(cell, result, arch, instantiation)

    program = untyped_program(parse(result.ptx), arch, result.log)
    program.cubin, program.request = result.cubin, cell.request(arch, instantiation, _FLAGS)
    program.source_name, program.headers = own_files(program.syntax, cell.texts)
    program.compile_for_debugging = partial(_debug_build, cell, arch, instantiation)
    program.may_erase_mistakes = cell.may_erase_mistakes(program.syntax)
    lines = dict(_FIRST_LINE_OF_ENTRY.findall(result.ptx))
    for entry, kernel in program.kernels.items():
        kernel.line = int(lines.get(entry, 0))
    program.warnings = _warnings(cell, result)
    add_types(cell, program, instantiation)
    return program, result.lowered


def _debug_build(cell: Cell, arch: str, instantiation: Instantiation | None, marked: bool) -> DebugBuild:
    """Some variables are made to stay in memory, unless that fails to compile.

    If `marked`, those are the ones declared with no value; or else the ones that the debug information would lose.
    """
    if cell.uses_cute:
        raise Unsupported("a -G build of CuTe takes too long")

    def compiled(edits: Mapping[SourceFile, Sequence[Edit]], *flags: str) -> DebugBuild | None:
        result = nvrtc.run(cell.request(arch.replace("sm", "compute"), instantiation, ("-G", "-w", *flags), edits))
        return read_debug_build(result.ptx, cell.texts) if result.ok else None

    files, marks = cell.sources.files, cell.unset_markers() if marked else {}
    if any(marks.values()) and (build := compiled(marks, f"--pre-include={UNSET_HEADER}")):
        return build
    if not (build := compiled({})):
        raise Unsupported("the source does not compile with -G")
    names = {build.source_name or "": cell.name} | {file: name for file, (name, _) in build.headers.items()}
    lost = {} if marked else lost_variables(build, {file: cell.texts[name] for file, name in names.items()})
    keeps = {
        file: sorted({edit for each, edit in lost.items() if edit and names[each.file] == file.name}) for file in files
    }
    return (compiled(keeps) if any(keeps.values()) else None) or build


def _stubs(cell: Cell, ptx: str) -> list[str]:
    """CuTe and CUTLASS compile for any architecture, and leave a dead end where an instruction is missing."""
    own_text = "".join(cell.texts.values())
    return [text for text in dead_ends(ptx) if text not in own_text] if cell.uses_cute else []


def _compile(cell: Cell, arch: str, instantiation: Instantiation | None) -> nvrtc.Result:
    if instantiation:
        return nvrtc.run(cell.request(arch, instantiation, _FLAGS))
    result = _compile_device_code(cell, arch)
    if result.ok or COPY_OF not in result.log:
        return result
    # A template that needs another architecture is no mistake: only its instantiations have to be compiled for that.
    plain = nvrtc.run(cell.request(arch, None, _FLAGS))
    newest = result if arch_number(arch) >= 90 else _compile_with_copies(cell, "sm_90a")
    has_mistake = any(error.file in cell.texts for error in _diagnostics(cell, newest, errors=True))
    return newest if has_mistake and not cell.missing else plain


def _compile_device_code(cell: Cell, arch: str) -> nvrtc.Result:
    result = _compile_with_copies(cell, arch)
    while not result.ok and _adapt(cell, _diagnostics(cell, result, errors=True)):
        result = _compile_with_copies(cell, arch)
    trial, before = result, set(cell.host.on_trial)
    while not trial.ok and cell.host.is_program:
        if not cell.host.put_on_trial(filter(None, map(cell.item_at, _diagnostics(cell, trial, errors=True)))):
            cell.host.on_trial = before
            return result
        trial = _compile_with_copies(cell, arch)
    return trial


def _adapt(cell: Cell, errors: Sequence[Diagnostic]) -> bool:
    """Remove a cause of these errors that is no mistake of the user's. Says whether there was one."""
    hints = Hints(cell.sources, cell.host)
    unsupported = (error for error in errors if hints(error) == NO_DEVICE_RUNTIME)
    return cell.adapt(errors) or any(cell.leave_out(error, NO_DEVICE_RUNTIME) for error in unsupported)


def _compile_with_copies(cell: Cell, arch: str) -> nvrtc.Result:
    copies = {file: list(template_copies(file, cell.host.device_templates(file))) for file in cell.sources.files}
    return nvrtc.run(cell.request(arch, None, _FLAGS, copies))


def _diagnostics(cell: Cell, result: nvrtc.Result, errors: bool) -> list[Diagnostic]:
    diagnostics = [diagnostic for diagnostic in parse_log(result.log, cell.name) if diagnostic.is_error == errors]
    for diagnostic in diagnostics:
        if errors and diagnostic.file and diagnostic.file != COPY_OF:
            diagnostic.file = diagnostic.file.removeprefix(COPY_OF)
        fold(diagnostic, cell.texts)
    return [diagnostic for diagnostic in diagnostics if diagnostic.file != COPY_OF]


def _causes(cell: Cell, errors: list[Diagnostic]) -> list[Diagnostic]:
    """With an unknown type among its parameters, a function is misread as a variable. Only the type is worth naming."""
    for error in [error for error in errors if _MISREAD.match(error.message)]:
        item = cell.item_at(error)
        inside = [other for other in errors if item and cell.item_at(other) is item]
        if cause := next((other for other in inside if other.message.endswith("is undefined")), None):
            errors = [other for other in errors if other is cause or other not in inside]
    return errors


def _failure(cell: Cell, result: nvrtc.Result, arch: str, instantiation: Instantiation | None) -> CompileError:
    errors = _causes(cell, _diagnostics(cell, result, errors=True))
    if instantiation and errors:
        last_line = cell.texts[cell.name].count("\n") + 1
        in_source = [
            e for e in errors if e.file != "__nv_name_map" and not (e.file == cell.name and e.line > last_line)
        ]
        if not in_source:
            return InstantiationError(errors[0].message)
        errors = in_source
    if "ptxas" in result.log:
        virtual = nvrtc.run(cell.request(arch.replace("sm", "compute"), instantiation, ["-lineinfo"]))
        locate_in_ptx(errors, virtual.ptx, cell.texts)
    text = render(errors, cell.texts, Hints(cell.sources, cell.host)) or result.log.strip()[-2000:]
    if errors and errors[0].file not in (None, *cell.texts) and (clashes := _clashing_macros(cell, result.log)):
        text += f"\nThe library's header uses the name of your macro {clashes[0]} too. Rename the macro."
    if cell.missing:
        text += f"\nNot found, and perhaps needed: {', '.join(cell.missing)}. Give the folder with -I."
    return CompileError(text)


def _clashing_macros(cell: Cell, log: str) -> list[str]:
    """The user's macros that appear in the line that the first error quotes."""
    quoted = re.search(r"error.*\n(.*)", log)
    return [word for word in re.findall(r"\w+", quoted[1] if quoted else "") if word in cell.sources.macros]


def _warnings(cell: Cell, result: nvrtc.Result) -> str:
    outer = {name for file in cell.sources.files for item in file.outline.items for name in item.declared_names}

    def is_worth_showing(warning: Diagnostic) -> bool:
        if warning.file not in (None, *cell.texts) or warning.origin or "__wb" in warning.message:
            return False
        if warning.file and "dynamic initialization is not supported" in warning.message:
            line = cell.texts[warning.file].split("\n")[warning.line - 1]
            return "barrier" not in line and "pipeline" not in line  # libcu++'s are meant to be declared so
        # Kernels are used from Python, and constants by the host code or by later cells.
        return not ((unused := _UNUSED.match(warning.message)) and unused[1] in outer)

    return render(list(filter(is_worth_showing, _diagnostics(cell, result, errors=False))), cell.texts, lambda _: None)
