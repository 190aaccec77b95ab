"""Finds nvcc, and reads the layouts and numbers in its headers, which change from version to version."""

import ctypes
import re
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ...compiler.tools import INSTALL_NVCC, INSTALL_TOOL, find_tool, wheel_roots
from ...errors import CompileError
from ..processes import Deadline, output_of

_ONLY_LINUX = "Whole programs run on Linux only. Use WSL, a container, Binder or Colab; kernels run without them."
_FIELD = re.compile(r"([\w *]+?)\s*\b(\w+)(?:\[(\d+)\])?;")
_C_TYPES = {"char": ctypes.c_char, "size_t": ctypes.c_size_t, "void *": ctypes.c_size_t, "long": ctypes.c_long}


@dataclass(frozen=True)
class Toolkit:
    nvcc: str
    headers: Path

    @cached_property
    def version(self) -> int:
        """As CUDART_VERSION: 12050 for 12.5."""
        return int(re.findall(r"#define CUDART_VERSION\s+(\d+)", (self.headers / "cuda_runtime_api.h").read_text())[0])

    @property
    def major(self) -> int:
        return self.version // 1000

    @cached_property
    def archs(self) -> list[int]:
        return [*map(int, re.findall(r"compute_(\d+)", output_of([self.nvcc, "--list-gpu-arch"], Deadline())[1]))]

    def library(self, name: str) -> Path | None:
        """One of NVIDIA's shared libraries, from the toolkit or from the wheels of its version."""
        wheels = "cu13/lib" if self.major > 12 else "*/lib"
        folders = [*self.headers.parent.glob("lib*"), *self.headers.parent.glob("lib/*-gnu"), *wheel_folders(wheels)]
        return next((path for folder in folders for path in sorted(folder.glob(f"lib{name}.so*"))), None)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The runtime's enumerators."""
        return {name: int(value, 0) for name, value in re.findall(r"(cuda\w+)\s*=\s*(0x\w+|\d+)", self._types)}

    def struct(self, name: str, /, **values: Any) -> bytes:
        """One of the runtime's structs, with those of the values that this version has a field for."""
        body = re.findall(rf"struct __device_builtin__ {name}\s*\{{(.*?)\}};", self._types, re.S)[0]
        fields = []
        for spelled, field, length in _FIELD.findall(body):
            element: Any = ctypes.c_char * 16 if "UUID" in spelled else _C_TYPES.get(spelled.strip(), ctypes.c_int)
            fields.append((field, element * int(length) if length else element))
        return bytes(type(name, (ctypes.Structure,), {"_fields_": fields})(**values))

    @cached_property
    def _types(self) -> str:
        return re.sub(r"/\*.*?\*/|//[^\n]*", "", (self.headers / "driver_types.h").read_text("utf-8"), flags=re.S)


def find() -> Toolkit:
    """The nvcc on the PATH, else that of NVIDIA's wheels."""
    if sys.platform != "linux":
        raise CompileError(_ONLY_LINUX)
    for tool in ("nvcc", "g++"):
        if find_tool(tool) is None:
            raise CompileError(f"Building a program needs {tool}, which was not found: {INSTALL_TOOL[tool]}")
    return _toolkit_of(str(find_tool("nvcc")))


def wheel_folders(pattern: str) -> list[Path]:
    return [path for root in wheel_roots() for path in sorted(root.glob(pattern))]


@cache
def _toolkit_of(nvcc: str) -> Toolkit:
    _, plan = output_of([nvcc, "--dryrun", "-c", "program.cu"], Deadline())
    for folder in [*re.findall(r'"-I([^"]+)"', plan), "/usr/include"]:
        if Path(folder, "driver_types.h").is_file():
            return Toolkit(nvcc, Path(folder).resolve())
    raise CompileError(f"{nvcc} lacks CUDA's headers. Take it off the PATH, and run: {INSTALL_NVCC}")
