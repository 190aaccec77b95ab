"""Compiles and links a program, for the simulator or for a GPU, or finds it in the cache."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ... import cache
from ...compiler.diagnostics import CELL
from ...compiler.source.files import read_source, working_folder
from ...compiler.toolchain import package_folder
from ...errors import CompileError, Unsupported
from ..processes import Deadline, output_of
from .failures import failure, warnings
from .recipe import NVIDIA_LIBRARIES, Recipe
from .toolkit import Toolkit, wheel_folders

_NATIVE = Path(__file__).parent.with_name("native")
# Line tables are in DWARF 4, because addr2line puts templates in the wrong file with 5.
_FLAGS = (
    "--expt-relaxed-constexpr", "--forward-unknown-to-host-compiler", "--no-compress",
    "-Wno-deprecated-gpu-targets", "-Xcompiler=-gdwarf-4,-g1,-fPIE,-fno-optimize-sibling-calls",
)  # fmt: skip
_NVIDIA_SYMBOL = re.compile(rf"(__cuda|cuda|cu|nvml|npp[is]?|nvtx|{'|'.join(NVIDIA_LIBRARIES)})[A-Z]\w*")
_NOT_FOUND = re.compile(r"fatal error: ([\w+-][\w./+-]*): No such file")
_LIBRARY_HEADER = re.compile(r"^/usr/(include|lib)/|-packages/|/nvidia/cu13/|/include/cut(e|lass)/")
_CUBLAS_CALL = re.compile(r"\bcublas[A-Z]\w*(?<!_t)(?=\s*\()")
_LAMBDAS = "--extended-lambda"
_MOST_MISSING = 12


class NotForThisGpu(Exception):
    """The text says why the program must be simulated."""


@dataclass(frozen=True)
class Target:
    arch: str  # of the PTX
    machine_arch: str | None  # of the machine code, if nvcc knows the GPU
    stubs: Callable[[Iterable[str]], str] | None = None  # for the simulator: C that defines the CUDA functions named


@dataclass
class Executable:
    recipe: Recipe
    toolkit: Toolkit
    target: Target
    path: Path
    texts: dict[str, str] = field(default_factory=dict)  # the user's sources and headers, by name
    log: str = ""  # with ptxas's report
    missing: list[str] = field(default_factory=list)  # headers that were passed over
    imports: list[str] = field(default_factory=list)  # the functions that it leaves to libraries

    @property
    def remarks(self) -> list[str]:
        passed_over = f"Not found, and passed over: {', '.join(self.missing)}." * bool(self.missing)
        return list(filter(None, [warnings(self.log, self.texts), passed_over]))


def build(recipe: Recipe, toolkit: Toolkit, target: Target, folder: Path, deadline: Deadline) -> Executable:
    """The executable is left in `folder`, as is everything that the tools write."""
    builder = _Builder(recipe, toolkit, target, folder, deadline)
    built, key = builder.built, [builder.key]
    if stored := cache.read("program", key):
        description, _, code = stored.partition(b"\0")
        stamps, stubs, fields = json.loads(description)
        if all(_stamp(path) == stamp for path, stamp in stamps.items()) and stubs == _stubs(target, fields["imports"]):
            built.path.write_bytes(code)
            built.path.chmod(0o700)
            return replace(built, **fields)
    builder.link(builder.compile("-c", "-lineinfo", "--resource-usage"))
    fields = {name: getattr(built, name) for name in ("texts", "log", "missing", "imports")}
    stamps = {path: _stamp(path) for path in builder.inputs}
    description = json.dumps([stamps, _stubs(target, built.imports), fields]).encode()
    cache.write("program", key, description + b"\0" + built.path.read_bytes())
    return built


def debug_ptx(built: Executable, source: str) -> str:
    """The PTX of a -G build of one of its sources."""
    recipe = built.recipe
    if not recipe.links_device_code:
        recipe = replace(recipe, sources={source: recipe.sources[source]})
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        builder = _Builder(recipe, built.toolkit, replace(built.target, machine_arch=None), Path(folder), Deadline())
        key = [builder.key, *built.texts.values()]
        return cache.fetch("program-debug", key, lambda: Path(builder.compile("-ptx", "-G")[0]).read_bytes()).decode()


def _stubs(target: Target, imports: Sequence[str]) -> str:
    return target.stubs(filter(_NVIDIA_SYMBOL.fullmatch, imports)) if target.stubs else ""


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]


class _Builder:
    def __init__(self, recipe: Recipe, toolkit: Toolkit, target: Target, folder: Path, deadline: Deadline) -> None:
        self.recipe, self.toolkit, self.target, self.folder, self.deadline = recipe, toolkit, target, folder, deadline
        self.built = Executable(recipe, toolkit, target, folder / "program", {**recipe.headers, **recipe.sources})
        self.inputs = {str(_NATIVE / "channel.cpp")}  # the files that the executable depends on, but for the recipe's
        cute = [package_folder("cutlass_library", f"source/{part}include") for part in ("", "tools/util/")]
        last_resorts = [*wheel_folders("cu13/include"), *wheel_folders("cu[br]*/include"), _NATIVE]
        self.includes = [
            f"-Xcompiler=-iquote,'{working_folder()}'",
            *(f"-I{each}" for each in cute if each),
            *(f"-Xcompiler=-idirafter,'{each}'" for each in last_resorts),
            *(f"-D__NV_SILENCE_DEPRECATION_{end}=" for end in ("BEGIN", "END") if toolkit.major < 13),  # in 13's cuRAND
        ]
        virtual = target.arch.replace("sm", "compute")
        self.flags = [
            f"-gencode=arch={virtual},code=[{','.join(filter(None, [virtual, target.machine_arch]))}]",
            "-rdc=true" if recipe.links_device_code and not target.stubs else "--no-device-link",
            *_FLAGS,
            *recipe.flags,
        ]
        self.key = repr((recipe, toolkit, toolkit.version, bool(target.stubs), self.flags, self.includes))

    def compile(self, *mode: str) -> list[str]:
        for name, text in self.recipe.headers.items():
            self._write(f"cells/{name}", text, name)
        # Our own cublas_v2.h declares any other call that the program names, so that it fails only if it is reached.
        header = (_NATIVE / "cublas_v2.h").read_text()
        typed = re.compile(rf"cublas([SDH]|I[sd])({'|'.join(re.findall('##([a-z][^#(]*)[(]', header))})")
        calls = set(_CUBLAS_CALL.findall("\n".join(self.built.texts.values()))) - set(_CUBLAS_CALL.findall(header))
        declarations = (
            f"#ifndef {name}\ncublasStatus_t {name}(...);\n#endif\n" for name in calls if not typed.fullmatch(name)
        )
        self._write("absent/workbench_cublas_calls.h", "".join(declarations))
        paths = [self._write(CELL, text, CELL) if name == CELL else name for name, text in self.recipe.sources.items()]
        paths = [path for path in paths if not path.endswith((".h", ".cuh", ".hpp"))]
        kernels = [path for path in paths if path.endswith(".cu")]
        if self.recipe.links_device_code and self.target.stubs and len(kernels) > 1:  # the simulator needs one PTX
            whole = self._write("whole.cu", "".join(f'#include "{path}"\n' for path in kernels))
            paths = [whole, *(path for path in paths if path not in kernels)]
        return [self._compile(path, f"{self.folder}/{number}.o", mode) for number, path in enumerate(paths)]

    def link(self, objects: Sequence[str]) -> None:
        objects = [*objects, self._channel()]
        table = [row.split()[:2] for row in self._run("nm", "-gP", *objects).splitlines() if not row.endswith(":")]
        self.built.imports = sorted({name for name, _ in table} - {name for name, kind in table if kind != "U"})
        if stubs := _stubs(self.target, self.built.imports):
            self._run("gcc", "-c", "-fPIE", self._write("stubs.c", stubs), "-o", output := f"{self.folder}/stubs.o")
            libraries = [output, "-cudart=none", "-cudadevrt=none", "-Xlinker=--export-dynamic-symbol=cu*"]
        else:
            libraries = self._nvidia_libraries(self.built.imports)
        flags = [*libraries, *self.flags, "-Xcompiler=-pie,-pthread", "-ldl"]
        self._run(self.toolkit.nvcc, *objects, *flags, "-o", str(self.built.path))
        self.inputs.update(os.path.abspath(flag) for flag in self.recipe.flags if os.path.isfile(flag))

    def _compile(self, source: str, output: str, mode: Sequence[str]) -> str:
        """A header that is not found is given as an empty file, in case nothing needs it."""
        command = [
            self.toolkit.nvcc, *mode, source, "-o", output, "-MD", "-MF", f"{output}.d", *self.recipe.language,
            f"-Xcompiler=-iquote,'{self.folder}/cells'", f"-I{self.folder}/cells", *self.flags, *self.includes,
            f"-I{self.folder}/absent",
        ]  # fmt: skip
        folders = [Path(source).parent, working_folder(), *(flag[2:] for flag in command if flag.startswith("-I"))]
        while True:
            succeeded, log = output_of(command, self.deadline, TMPDIR=str(self.folder))
            if not succeeded and _LAMBDAS in log and _LAMBDAS not in command:  # it makes any build 60% slower
                command.append(_LAMBDAS)
                continue
            absent = _NOT_FOUND.search(log)
            if succeeded or not absent or ".." in absent[1] or len(self.built.missing) == _MOST_MISSING:
                break
            self._write(f"absent/{absent[1]}", "")
            self.built.missing.append(absent[1])
            self._note_inputs(f"{folder}/{absent[1]}" for folder in folders)
        self.built.log += log
        if self.target.stubs and "requires separate compilation mode" in log:
            raise Unsupported("The simulator cannot launch a kernel from a kernel. On a GPU, that needs -rdc=true.")
        if not succeeded:
            self._note_inputs(re.findall(r"(?m)^(\S[^\n:(]*)[:(]\d", log))
            raise failure(log, self.built.texts, self.built.missing)
        listed = re.findall(r"(?:\\ |[^\s\\])+", Path(f"{output}.d").read_text())[2:]
        self._note_inputs(path.replace("\\ ", " ") for path in listed)
        return output

    def _note_inputs(self, paths: Iterable[str]) -> None:
        """A header that belongs to no library is the user's own, and messages quote it."""
        libraries = (f"{self.toolkit.headers}/", f"{sys.prefix}/lib/", f"{_NATIVE.parents[1]}/")
        for path in map(os.path.abspath, paths):
            if not path.startswith(str(self.folder)):
                self.inputs.add(path)
                is_library = _LIBRARY_HEADER.search(path) or os.path.realpath(path).startswith(libraries)
                if not is_library and os.path.isfile(path):
                    self.built.texts.setdefault(path, read_source(path))

    def _channel(self) -> str:
        source, output = _NATIVE / "channel.cpp", self.folder / "channel.o"
        command = ["g++", "-c", "-O1", "-fPIE", f"-D{'SIMULATED' if self.target.stubs else 'ON_GPU'}"]

        def compiled() -> bytes:
            self._run(*command, str(source), "-o", str(output))
            return output.read_bytes()

        output.write_bytes(cache.fetch("channel", [*command, source.read_bytes(), os.uname().machine], compiled))
        return str(output)

    def _nvidia_libraries(self, symbols: Sequence[str]) -> list[str]:
        """Those that the program calls, whether or not its flags name them."""
        flags = [f"-L{self.toolkit.headers.parent}/lib"]
        if any(re.match("cu[A-Z]", symbol) for symbol in symbols):
            flags.append("-Xlinker=-l:libcuda.so.1")
        for name in NVIDIA_LIBRARIES:
            if any(symbol.startswith(name) for symbol in symbols):
                if (path := self.toolkit.library(name)) is None or f"{_NATIVE}/{name}_v2.h" in self.inputs:
                    raise NotForThisGpu(f"NVIDIA's {name} library is not installed")
                flags.append(f"-Xlinker={path},-rpath,{path.parent}")
        return flags

    def _write(self, name: str, text: str, known_as: str | None = None) -> str:
        path = self.folder / name
        if ".." in path.parts:
            raise CompileError(f"A program cannot use the header cell {known_as}. Give it a name without '..'.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#line 1 "{known_as}"\n{text}\n' if known_as else text, "utf-8")
        return str(path)

    def _run(self, *command: str) -> str:
        succeeded, log = output_of(command, self.deadline, TMPDIR=str(self.folder))
        if not succeeded:
            raise failure(log, self.built.texts, self.built.missing)
        return log
