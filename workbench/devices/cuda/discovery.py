"""Finding out whether there is a GPU to run on, without paying for CuPy's import when there is none."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from ...errors import WorkbenchError

DEFAULT_ARCH = "sm_90"
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    arch: str


@cache
def driver() -> ctypes.CDLL:
    """The CUDA driver, for the few calls that CuPy does not wrap. Raises OSError if there is none."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def driver_version() -> tuple[int, int]:
    """The newest version of CUDA that the driver supports."""
    version = ctypes.c_int()
    driver().cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10


@cache
def why_no_gpu() -> str | None:
    """Why kernels cannot run on a GPU here, as the end of a sentence; None if they can."""
    try:
        status = driver().cuInit(0)
    except OSError:
        return "no NVIDIA driver was found"
    if status:
        return "the NVIDIA driver found no usable GPU"
    remedy = f"pip install cupy-cuda{min(driver_version()[0], 13)}x, then restart Python"
    try:
        import_module("cupy").cuda.runtime.getDeviceCount()
    except ModuleNotFoundError:
        return f"there is a GPU, but CuPy is not installed ({remedy})"
    except Exception as error:  # such as a TypeError, from a conda environment that is not activated
        problem = next((line.strip() for line in str(error).splitlines() if any(map(str.isalpha, line))), "")
        return f"there is a GPU, but CuPy cannot use it ({problem}; uninstall it and {remedy})"
    return None


def cuda() -> Any:
    """The `cupy.cuda` package."""
    if reason := why_no_gpu():
        raise WorkbenchError(f"The GPU cannot be used: {reason}.")
    return import_module("cupy").cuda


def attached_gpu() -> Gpu | None:
    """The current GPU, or None if none can be used."""
    return None if why_no_gpu() else gpu(cuda().runtime.getDevice())


@cache
def gpu(index: int) -> Gpu:
    name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    driver().cuDeviceGetName(name, len(name), index)
    driver().cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, index)
    driver().cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, index)
    return Gpu(index, name.value.decode(), f"sm_{major.value}{minor.value}")
