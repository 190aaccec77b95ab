"""`module.save`: a file that stands alone, for nvcc, a PyTorch extension or `wb.load`."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from pathlib import Path

from ..compiler import Program
from ..compiler.options import macro_text
from ..errors import CompileError, WorkbenchError
from . import settings
from .build import Build, Recipe

_FLAGS_COMMENT = "// Compiler flags, which wb.load applies: "
_NOT_WRITTEN = (".ipynb", ".fatbin", ".sass", ".ltoir", ".o", ".obj", ".a", ".lib", ".so", ".dll", ".exe")
_DEFINE = re.compile(r"-D(\w+)(?:=(.*))?")
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">].*$')


def save(builds: Sequence[Build], path: str | os.PathLike[str]) -> None:
    file = Path(os.path.expanduser(path))
    suffix = file.suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise WorkbenchError(f"A module is saved as .cu, .ptx or .cubin, not {suffix}. Try {file.with_suffix('.cu')}.")
    if suffix == ".cubin":
        data = _program(builds, suffix).cubin
        if not data:
            raise WorkbenchError("This module has PTX but no machine code, so there is no cubin. Save it as .ptx.")
    else:
        text = _program(builds, suffix).ptx if suffix == ".ptx" else _cuda(builds)
        data = text.encode(errors="surrogateescape")
    try:
        file.write_bytes(data)
    except OSError as error:
        raise WorkbenchError(f"Cannot write {file}: {error.strerror}.") from None
    if suffix not in (".cu", ".cuh", ".h", ".hpp", ".ptx", ".cubin"):
        settings.tell(f"Wrote CUDA source to {file}. For compiled code, name a .ptx or .cubin file.")


def saved_flags(text: str) -> str:
    """The flags that `save` noted on a file's last line, as `%%cuda` would take them."""
    last = text.rstrip().rpartition("\n")[2]
    return last.removeprefix(_FLAGS_COMMENT) if last.startswith(_FLAGS_COMMENT) else ""


def _program(builds: Sequence[Build], suffix: str) -> Program:
    if len(builds) != 1 or not builds[0].unit.program.kernels:
        raise WorkbenchError(
            f"A {suffix} file holds the plain kernels of one cell. Save this module as .cu, or write out a kernel.ptx."
        )
    return builds[0].unit.program


def _cuda(builds: Sequence[Build]) -> str:
    if any(build.recipe.is_ptx for build in builds):
        raise WorkbenchError("This module comes from PTX, so it has no CUDA source. Save it as .ptx.")
    inlined: set[str] = set()
    cells = [_cell(build, inlined, is_last=build is builds[-1]) for build in builds]
    options = list(dict.fromkeys(tuple(filterfalse(_DEFINE.fullmatch, build.recipe.options)) for build in builds))
    arch = next((build.recipe.arch for build in reversed(builds) if build.recipe.arch), None)
    words = [word for group in options for word in group]
    if len(builds) > 1:
        try:
            Recipe("\n".join(cells), words, arch=arch).compile()
        except CompileError as error:
            raise CompileError(
                "These cells do not compile as one file, so nothing was saved. Move what they share to a --header "
                f"cell, or save each alone, through %%cuda --name.\n{error}"
            ) from None
    words += [f"-arch={builds[-1].unit.arch if len(builds) == 1 else arch}"] if arch else []
    return "\n".join(cells) + (f"\n{_FLAGS_COMMENT}{shlex.join(words)}\n" if words else "")


def _cell(build: Build, inlined: set[str], is_last: bool) -> str:
    """A cell's source, with its `-D` macros defined and the header cells that it includes written out."""
    values = {match[1]: match[2] for match in map(_DEFINE.fullmatch, build.recipe.options) if match}
    values |= build.recipe.defines
    defines = "".join(f"#define {name} {macro_text(value)}\n" for name, value in values.items())
    source = build.unit.source.lstrip("\n")
    text = defines + _inline(source, build.recipe.headers, inlined)
    if is_last:
        return text
    macros = dict.fromkeys(re.findall(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)", defines + source))
    return text.rstrip("\n") + "\n" + "".join(f"#undef {name}\n" for name in macros)


def _inline(source: str, headers: Mapping[str, str], inlined: set[str]) -> str:
    def expand(include: re.Match[str]) -> str:
        name = include[1]
        if name not in headers:
            return include[0]
        if name in inlined:
            return ""
        inlined.add(name)
        text = re.sub(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once.*\n?", "", headers[name].lstrip("\n"))
        return f"// {name}\n{_inline(text, headers, inlined)}"

    return _INCLUDE.sub(expand, source)
