"""`Module` and `wb.compile`."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..compiler.options import flag_words
from ..errors import CompileError, WorkbenchError
from . import saving, settings
from .build import Build, Recipe, kept_headers
from .globals import Globals
from .kernel import Kernel


class NoSuchKernel(WorkbenchError, AttributeError, KeyError):
    __str__ = Exception.__str__  # KeyError's would put the message in quotes


class Module:
    """Compiled kernels, reached as `module.saxpy` or `module["ns::scan<float, 8>"]`."""

    def __init__(self, *builds: Build) -> None:
        # By qualified name: the build that has the kernel, or why its cell did not compile.
        self._homes: dict[str, Build | str] = {}
        self._builds: list[Build] = []
        self._kernels: dict[str, Kernel] = {}
        self._remarks: list[str] = []  # why kernels that a notebook was meant to hold may be missing
        for build in builds:
            self._add(build)

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = Kernel(self._home(name), name)._checked()
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__") or name in ("_homes", "_builds", "_kernels", "_remarks"):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: str) -> bool:
        try:
            return bool(self._home(name))
        except (NoSuchKernel, CompileError):
            return False

    def __iter__(self) -> Iterator[str]:
        """The names of the kernels."""
        return (name for name, home in self._homes.items() if isinstance(home, Build))

    def __dir__(self) -> list[str]:
        return ["globals", "save", *(name.rpartition("::")[2] for name in self)]

    @property
    def globals(self) -> Globals:
        """The `__device__` and `__constant__` variables, to read or assign by name."""
        return Globals([build.current() for build in self._builds])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the source to a `.cu` file that stands alone, or the compiled code to a `.ptx` or `.cubin` file."""
        in_use = [build for build in self._builds if build in self._homes.values()]
        saving.save([build.current() for build in in_use or self._builds], path)

    def __repr__(self) -> str:
        lines = [
            repr(self[name]) if isinstance(home, Build) else f"{name}: did not compile"
            for name, home in self._homes.items()
        ]
        return "\n".join(lines or ["A module with no kernels", *self._remarks])

    def _add(self, build: Build) -> None:
        self._builds.append(build)
        self._homes |= dict.fromkeys(build.unit.declarations, build) | build.unit.left_out

    def _add_failure(self, names: Sequence[str], message: str) -> None:
        self._homes |= dict.fromkeys(names, message)
        if not names:
            self._remarks.append(message)

    def _home(self, name: str) -> Build:
        if not isinstance(name, str):
            raise NoSuchKernel(f"A module is not a kernel. Name one first: module.{next(iter(self), 'name')}[...].")
        key = name.partition("<")[0].strip()
        if key not in self._homes:
            found = (build.unit.find(name) for build in reversed(self._builds))
            failed = (each for each in self._homes if each.endswith(f"::{key}"))
            key = next(filter(None, found), None) or next(failed, key)
        home = self._homes.get(key)
        if isinstance(home, Build):
            return home
        if home is not None:
            raise CompileError(home)
        guesses = difflib.get_close_matches(key, self._homes, n=1, cutoff=0.7)
        known = f"Did you mean {guesses[0]}?" if guesses else f"It has {', '.join(self._homes) or 'none'}."
        raise NoSuchKernel("\n".join([f"This module has no kernel called {name}. {known}", *self._remarks]))


def compile(
    source: str,
    *,
    options: Sequence[str] | str = (),
    defines: Mapping[str, Any] | None = None,
    arch: str | None = None,
) -> Module:
    """Compile CUDA source. `arch=None` is the attached GPU's architecture, or else sm_90."""
    if not isinstance(source, str) or re.fullmatch(r"[^\n;{]+\.(cu|cuh|ptx|ipynb)", source):
        raise CompileError(f"wb.compile takes source text, not {source!r:.80}. For a file, use wb.load(path).")
    if defines is not None and not isinstance(defines, Mapping):
        raise CompileError('wb.compile: defines must be a mapping, such as {"TILE": 16}.')
    words = flag_words(options) if isinstance(options, str) else tuple(map(str, options or ()))
    return compile_and_tell(Recipe(source, words, dict(defines or {}), arch, kept_headers))


def compile_and_tell(recipe: Recipe) -> Module:
    build = Build(recipe)
    for remark in (build.unit.warnings, build.unit.notice):
        if remark:
            settings.tell(remark)
    return Module(build)
