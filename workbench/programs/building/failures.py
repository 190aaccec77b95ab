"""Turns what nvcc, g++ and the linker print into errors like those of a kernel's cell."""

import os
import re
from collections.abc import Mapping, Sequence

from ...compiler.diagnostics import Diagnostic, fold, parse_log, render
from ...compiler.hints import TEXTURE_REFERENCES
from ...compiler.toolchain import INSTALL_CUTE
from ...compiler.tools import INSTALL_NVCC
from ...errors import CompileError

_GCC = re.compile(r"(?m)^(\S[^\n:]*):(\d+):(?:\d+:)? (?:fatal )?(error|warning): ")
_UNDEFINED = re.compile(
    r"(?m)^(?:\S*ld: )?(?:([^\n:]+):(\d+))?.*?: (undefined reference to|multiple definition of) `(.*?)'"
)
_HINTS = {
    r"main is used, but never defined": "A program starts at `int main()`. For kernels alone, use wb.compile.",
    r"omp_\w+ is used, but never defined": "For OpenMP, add the flag -Xcompiler=-fopenmp.",
    r"Unresolved extern function": "To call device code in another file, add the flag -rdc=true.",
    r'"cudaThreadSynchronize" is undefined': "CUDA 13 removed it. Use cudaDeviceSynchronize.",
    r"texture is not a template|cudaBindTexture": TEXTURE_REFERENCES,
    r'"cudaDeviceProp" has no member': "CUDA 13 removed some members. Ask for those with cudaDeviceGetAttribute.",
    r"unsupported GNU version": "Install an older g++, and name it with the flag -ccbin=g++-13.",
}
_PACKAGES = {"curand": INSTALL_NVCC, "cute/|cutlass/": INSTALL_CUTE}


def failure(log: str, own_files: Mapping[str, str], missing: Sequence[str]) -> CompileError:
    errors = [each for each in _diagnostics(log, own_files) if each.is_error]
    text = render(errors, own_files, _hint) or log.strip()[-2000:]
    if missing:
        commands = [command for name, command in _PACKAGES.items() if any(re.match(name, each) for each in missing)]
        remedy = "; ".join(commands) or "Give the folder with -I."
        text += f"\nNot found, and perhaps needed: {', '.join(missing)}. {remedy}"
    return CompileError(text)


def warnings(log: str, own_files: Mapping[str, str]) -> str:
    own = [each for each in _diagnostics(log, own_files) if _is_users(each, own_files)]
    return render(own, own_files, lambda _: None)


def _is_users(diagnostic: Diagnostic, own_files: Mapping[str, str]) -> bool:
    return "wgmma" in diagnostic.message or (diagnostic.file in own_files and not diagnostic.origin)


def _diagnostics(log: str, own_files: Mapping[str, str]) -> list[Diagnostic]:
    found = parse_log(_GCC.sub(r"\1(\2): \3: ", log), "")
    if linking := _UNDEFINED.findall(log):
        found = []
        for file, line, problem, symbol in linking:
            message = f"{symbol} is used, but never defined" if "undefined" in problem else f"{symbol} is defined twice"
            found.append(Diagnostic(True, message, file or None, int(line or 0)))
    names = {os.path.abspath(name): name for name in own_files}
    for diagnostic in found:
        diagnostic.file = diagnostic.file and names.get(os.path.abspath(diagnostic.file), diagnostic.file)
        fold(diagnostic, own_files)
    return found


def _hint(diagnostic: Diagnostic) -> str | None:
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, diagnostic.message)), None)
