"""What a program is built from: its sources and nvcc's flags."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...compiler.diagnostics import CELL
from ...compiler.options import flag_words, parse_arch
from ...compiler.source.files import clean, read_source
from ...errors import CompileError

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

NVIDIA_LIBRARIES = ("cublasLt", "cublas", "curand", "cufft", "cusparse", "cusolver", "cudnn", "nvrtc", "nccl")
# What to build, for which GPU and with which of NVIDIA's libraries is chosen by the workbench.
_ARCH = ("arch", "gpu-architecture", "gencode", "generate-code")
_SEPARATE = ("rdc", "relocatable-device-code")
_DROPPED_WITH_VALUE = (*_ARCH, *_SEPARATE, "code", "gpu-code", "o", "output-file", "cudart", "x")
_PASSED_ON = ("Xcompiler", "compiler-options", "Xlinker", "linker-options", "Xptxas", "ptxas-options")
_DROPPED = re.compile(
    r"run|c|compile|dc|dlto|ptx|cubin|keep|[gG]|(device-)?debug|lineinfo|default-device|device-int128"
    rf"|l(cuda|cudart|cudadevrt|nvToolsExt|{'|'.join(NVIDIA_LIBRARIES)})(_static)?"
)


@dataclass(frozen=True)
class Recipe:
    sources: Mapping[str, str]  # the text of each, by path; a cell is CELL
    headers: Mapping[str, str]  # header cells
    flags: Sequence[str]
    arch: str | None  # if the user chose one
    links_device_code: bool  # -rdc
    language: Sequence[str]  # -x, which is for compiling only


def recipe_of(source: Source, options: Sequence[str] | str, headers: Mapping[str, str]) -> Recipe:
    flags, archs, links_device_code, language = [], set(), False, []
    remaining = iter(flag_words(options))
    for word in remaining:
        name, _, value = word.lstrip("-").partition("=") if word.startswith("-") else ("", "", "")
        if name in _DROPPED_WITH_VALUE:
            value = value or next(remaining, "")
        elif name in _PASSED_ON and not value:
            flags += [word, next(remaining, "")]
        elif not _DROPPED.fullmatch(name):
            flags.append(word)
        if name in _ARCH:
            archs.add(parse_arch(value.removeprefix("arch=").partition(",")[0]))
        links_device_code |= name == "dc" or (name in _SEPARATE and value == "true")
        language += ["-x", value] * (name == "x")
    arch = archs.pop() if len(archs) == 1 else None
    return Recipe(_texts(source), dict(headers), flags, arch, links_device_code, language)


def _texts(source: Source) -> dict[str, str]:
    if isinstance(source, str) and not re.fullmatch(r"[^\n;{]+\.(cu|cpp)", source):
        return {CELL: clean(source)}
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, Sequence) or not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise CompileError(f"wb.run takes source text, a path or a list of paths, not {source!r:.80}.")
    return {os.path.abspath(Path(path).expanduser()): read_source(path) for path in paths}
