"""Finds the NVRTC library, and the headers that go with it."""

import ctypes
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..errors import CompileError

INSTALL_NVRTC = "pip install " + " ".join(f"nvidia-cuda-{part}-cu12" for part in ("nvrtc", "runtime", "cccl", "nvcc"))
INSTALL_CUTE = "pip install --no-deps nvidia-cutlass"
_NO_COMPILER_ON_MACOS = (
    "CUDA cannot be compiled on macOS, because NVIDIA makes no compiler for it. Use the workbench on Binder or Colab, "
    "or in a Linux container or virtual machine; none of them needs a GPU. Layouts and comparison work here, and "
    "PTX that was compiled elsewhere loads with %%ptx or wb.load."
)

# The parts of CUDA's headers, and a file that shows where each is.
HEADER_PARTS = {"CUDA headers": "cuda_fp16.h", "CUDA crt headers": "crt/mma.h", "CUB and libcu++": "cub/cub.cuh"}


@dataclass(frozen=True)
class Toolchain:
    library: ctypes.CDLL
    path: str
    version: tuple[int, int]
    archs: tuple[int, ...]
    header_folders: tuple[Path, ...]


@cache
def toolchain() -> Toolchain:
    path = _load_library()
    library = ctypes.CDLL(path)
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    if major.value < 12:
        raise CompileError(f"{path} is NVRTC {major.value}, and 12 or later is needed: {INSTALL_NVRTC}")
    # NVRTC opens this by name, and 13.0's wheel does not look in its own folder.
    with suppress(OSError):
        ctypes.CDLL(str(Path(path).with_name(f"libnvrtc-builtins.so.{major.value}.{minor.value}")))
    library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    library.nvrtcGetSupportedArchs(archs)
    return Toolchain(library, path, (major.value, minor.value), tuple(archs), _cuda_headers(Path(path), major.value))


def header_folders() -> list[Path]:
    """CUDA's, then those of CuTe and CuPy, which may be installed while a notebook runs."""
    cute = package_folder("cutlass_library", "source/include")
    cute = cute or package_folder("nvidia", "mathdx/external/cutlass/include")
    optional = (cute, package_folder("cupy", "_core/include"))
    return [*toolchain().header_folders, *filter(None, optional)]


def install_headers() -> str:
    """The command that installs the headers of the NVRTC in use."""
    major = toolchain().version[0]
    wheels = " ".join(f'"nvidia-cuda-{part}=={major}.*"' for part in ("runtime", "cccl", "crt"))
    return INSTALL_NVRTC if major == 12 else f"pip install {wheels}"


def package_folder(package: str, inside: str) -> Path | None:
    """A folder of an installed package, found without importing it."""
    with suppress(ImportError, ValueError):
        spec = find_spec(package)
        for location in (spec and spec.submodule_search_locations) or ():
            if Path(location, inside).is_dir():
                return Path(location, inside)
    return None


def _load_library() -> str:
    if sys.platform == "darwin":
        raise CompileError(_NO_COMPILER_ON_MACOS)
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib
    except ImportError:
        raise CompileError("The package that finds NVRTC is missing: pip install cuda-pathfinder") from None

    for path in _libraries_for_cupy():
        with suppress(OSError):
            ctypes.CDLL(str(path))
            return str(path)
    try:
        return str(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (RuntimeError, OSError) as error:
        raise CompileError(f"NVRTC, the CUDA compiler, was not found. It needs no GPU: {INSTALL_NVRTC}") from error


def _libraries_for_cupy() -> Iterator[Path]:
    """Where wheels of both CUDA 12 and 13 are installed, CuPy's flavour tells which suits the driver."""
    cupy = package_folder("cupy", ".")
    for flavour in cupy.parent.glob("cupy_cuda??x-*") if cupy else ():
        major = flavour.name.removeprefix("cupy_cuda")[:2]
        for root in _wheel_roots():
            yield from root.glob(f"*/lib/libnvrtc.so.{major}")


def _wheel_roots() -> list[Path]:
    return [root.absolute() for entry in sys.path if (root := Path(entry, "nvidia")).is_dir()]


def _cuda_headers(library: Path, major: int) -> tuple[Path, ...]:
    """The first of the library's major version; and more, if those lack a part, as PyTorch's wheels do."""
    found: list[Path] = []
    missing = set(HEADER_PARTS.values())
    for folders in _candidate_headers(library, major):
        for folder in (path for top in folders for path in (top, top / "cccl")):
            if held := {header for header in missing if (folder / header).is_file()}:
                found.append(folder)
                missing -= held
        if not missing:
            break
    curand = (root / "curand" / "include" for root in _wheel_roots() if major == 12)
    return (*found, *filter(Path.is_dir, curand))


def _candidate_headers(library: Path, major: int) -> Iterator[list[Path]]:
    for folders in _installations(library, major):
        if any(_major_version(folder) == major for folder in folders):
            yield folders
    yield _wheel_headers("cuda_cccl", "cuda_nvcc")  # CUDA 12's also serve 13, and are always installed with pip


def _installations(library: Path, major: int) -> Iterator[list[Path]]:
    """Sets of folders that belong together: wheels, the library's own toolkit or conda prefix, any other toolkit."""
    yield _wheel_headers(*(("cuda_runtime", "cuda_cccl", "cuda_nvcc") if major == 12 else (f"cu{major}",)))
    programs = [library, *map(Path, filter(None, [shutil.which("nvcc")]))]
    for prefix in (program.resolve().parent.parent for program in programs):
        yield from ([folder] for folder in (prefix / "include", *prefix.glob("targets/*/include")))
    from cuda.pathfinder import find_nvidia_header_directory

    with suppress(RuntimeError, OSError):
        yield [Path(found) for name in ("cudart", "cccl") if (found := find_nvidia_header_directory(name))]


def _wheel_headers(*wheels: str) -> list[Path]:
    return [root / wheel / "include" for root in _wheel_roots() for wheel in wheels]


def _major_version(folder: Path) -> int | None:
    with suppress(OSError):
        if match := re.search(rb"#define CUDART_VERSION\s+(\d+)", (folder / "cuda_runtime_api.h").read_bytes()):
            return int(match[1]) // 1000
    return None
