"""Turns flags meant for nvcc or NVRTC into NVRTC's."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CompileError

# Long names, without their dashes, and the short ones that stand for them here.
_SHORT = {
    "define-macro": "D", "undefine-macro": "U", "include-path": "I", "isystem": "I", "system-include": "I",
    "gpu-architecture": "arch", "generate-code": "gencode", "ptxas-options": "Xptxas", "pre-include": "include",
    "device-as-default-execution-space": "default-device",
}  # fmt: skip

# These matter only to host code, linking or debuggers, or NVRTC does as they ask anyway.
_IGNORED_WITH_VALUE = {
    "Xcompiler", "compiler-options", "Xlinker", "linker-options", "Xcudafe", "Xfatbin", "o", "output-file", "ccbin",
    "compiler-bindir", "l", "library", "L", "library-path", "cudart", "x", "code", "gpu-code", "rdc", "optimize",
    "relocatable-device-code", "default-stream", "t", "threads", "Werror", "machine", "dopt",
}  # fmt: skip
_IGNORED = re.compile(
    r"O\w*|[gGcv]|g\d|l[\w+.-]+|L.+|W.+|m(64|arch|tune|avx\w*|sse[\w.]*)|f(PI[CE]|pi[ce]|openmp|fast-math|no-.+)|pthread"
    r"|run|shared|compile|debug|device-debug|generate-line-info|verbose|ptx|cubin|keep|dc|dlto|res-usage|pg"
    r"|resource-usage|(expt-)?(relaxed-constexpr|extended-lambda)|allow-unsupported-compiler|forward-unknown.+|src-in-ptx"
)
_WITH_VALUE = _IGNORED_WITH_VALUE | {
    "D", "U", "I", "arch", "gencode", "std", "Xptxas", "include", "maxrregcount", "fmad", "ftz", "prec-div",
    "prec-sqrt", "diag-suppress",
}  # fmt: skip


@dataclass
class Options:
    flags: list[str] = field(default_factory=list)  # for NVRTC
    macros: dict[str, str] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    pre_includes: list[str] = field(default_factory=list)
    arch: str | None = None
    default_device: bool = False  # the user asks that unmarked functions count as device code


def parse_options(
    options: str | Sequence[str], defines: Mapping[str, object] | None, arch: str | int | None
) -> Options:
    parsed, generated = Options(), []
    for name, value, spelling in _flags(options):
        if name == "D":
            macro, equals, text = value.partition("=")
            parsed.macros[macro] = text if equals else "1"
        elif name == "I":
            with suppress(FileNotFoundError):  # the working folder has been deleted
                parsed.folders.append(Path(os.path.expanduser(value)).absolute())
        elif name == "include":
            parsed.pre_includes.append(value)
        elif name == "arch":
            parsed.arch = parse_arch(value)
        elif name == "gencode":
            generated += re.findall(r"arch=(compute_\w+)", value)
        elif name == "default-device":
            parsed.default_device = True
        elif name == "U":
            parsed.macros.pop(value, None)
            parsed.flags.append(f"-U{value}")
        elif name not in _IGNORED_WITH_VALUE and not _IGNORED.fullmatch(name):
            parsed.flags.append(f"-{name}={value.replace('gnu++', 'c++')}" if name in _WITH_VALUE else spelling)
    parsed.macros |= {name: macro_text(value) for name, value in (defines or {}).items()}
    for name, text in parsed.macros.items():
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", str(name)) or "\n" in text:
            raise CompileError(f"Cannot define {name!r} as {text!r}: write a name and a one-line value, as in TILE=16.")
    if arch is not None:
        parsed.arch = parse_arch(arch)
    elif parsed.arch is None and len(set(generated)) == 1:
        parsed.arch = parse_arch(generated[0])
    return parsed


def parse_arch(arch: str | int) -> str | None:
    """The form `sm_90a`; None for those of nvcc's words that mean whatever GPU is there."""
    if arch in ("native", "all", "all-major"):
        return None
    if match := re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d[af]?)", str(arch).strip().lower()):
        return f"sm_{match[1]}{match[2]}"
    raise CompileError(f"{arch!r} is not an architecture. Write one like sm_80 or sm_90a.")


def arch_number(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))


def runs_on(program_arch: str, gpu_arch: str) -> bool:
    """Whether a GPU can run this PTX. Code for `sm_90a` runs on sm_90 alone; for `sm_100f`, on its family."""
    built, gpu = arch_number(program_arch), arch_number(gpu_arch)
    if program_arch.endswith("a"):
        return built == gpu
    return built <= gpu and (not program_arch.endswith("f") or built // 10 == gpu // 10)


def macro_text(value: object) -> str:
    return "1" if value is None else str(int(value) if isinstance(value, bool) else value)


def _flags(options: str | Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each flag's short name, its value and its spelling."""
    words = iter(flag_words(options))
    for word in words:
        if not word.startswith("-"):
            raise CompileError(f"{word!r} is not a compiler flag: those start with a dash, as in -DTILE=16.")
        if word[1:2] in ("D", "U", "I") and word[2:]:
            yield word[1], word[2:].removeprefix("=").strip(), word
            continue
        name, equals, value = word.lstrip("-").partition("=")
        name = _SHORT.get(name, name)
        if name in _WITH_VALUE and not equals and not (value := next(words, "")):
            raise CompileError(f"The compiler flag {word} needs a value.")
        yield name, value, word


def flag_words(options: str | Sequence[str]) -> list[str]:
    if isinstance(options, str):
        lexer = shlex.shlex(options, posix=True)
        lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # backslashes belong to Windows paths
        try:
            return list(lexer)
        except ValueError:
            raise CompileError(f"A quotation mark is never closed in the compiler flags {options}") from None
    words = [str(option).strip() for option in options or ()]
    # An entry may hold several flags, but a space in a path or a macro's value is just a space.
    return [part for word in words if word for part in ([word] if re.match("-[DI]|[^-]", word) else flag_words(word))]
