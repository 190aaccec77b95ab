"""Finding out whether there is a GPU to run on, without paying for CuPy's import when there is none."""

import ctypes
import sys
from functools import cache
from importlib import import_module
from typing import Any

from ...errors import WorkbenchError
from ..facts import Card

_MAJOR, _MINOR, _MULTIPROCESSORS, _L2_BYTES, _CLOCK_KHZ = 75, 76, 16, 38, 13  # CU_DEVICE_ATTRIBUTE_*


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


@cache
def cuda() -> Any:
    """The `cupy.cuda` package."""
    if reason := why_no_gpu():
        raise WorkbenchError(f"The GPU cannot be used: {reason}.")
    return import_module("cupy").cuda


def attached_gpu() -> Card | None:
    """The current GPU, or None if none can be used."""
    return None if why_no_gpu() else card(cuda().runtime.getDevice())


@cache
def card(index: int) -> Card:
    def attribute(number: int) -> int:
        value = ctypes.c_int()
        driver().cuDeviceGetAttribute(ctypes.byref(value), number, index)
        return value.value

    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    driver().cuDeviceGetName(name, len(name), index)
    driver().cuDeviceTotalMem_v2(ctypes.byref(memory), index)
    major, minor, count, l2_bytes, clock = map(attribute, (_MAJOR, _MINOR, _MULTIPROCESSORS, _L2_BYTES, _CLOCK_KHZ))
    return Card(name.value.decode(), f"sm_{major}{minor}", count, l2_bytes, clock, memory.value)
