"""What the compiler found on this machine, for `python -m workbench`."""

from .. import cache
from ..errors import CompileError
from .nvrtc import CtypesNvrtc, binding
from .toolchain import INSTALL_CUTE, INSTALL_NVRTC, header_folders, toolchain

# A label, a file that shows where those headers are, and how to get them.
_HEADERS = (
    ("CUDA headers", "cuda_fp16.h", INSTALL_NVRTC),
    ("CUDA crt headers", "crt/mma.h", INSTALL_NVRTC),
    ("CUB and libcu++", "cub/block/block_reduce.cuh", INSTALL_NVRTC),
    ("CuTe", "cute/tensor.hpp", INSTALL_CUTE),
)


def describe_toolchain() -> list[tuple[str, str]]:
    try:
        tools = toolchain()
    except CompileError as error:
        return [("NVRTC", str(error)), ("Cache", str(cache.folder()))]
    through = "ctypes" if isinstance(binding(), CtypesNvrtc) else "CuPy"
    rows = [("NVRTC", f"{tools.version[0]}.{tools.version[1]}, through {through}, from {tools.path}")]
    for label, header, command in _HEADERS:
        folders = (str(folder) for folder in header_folders() if (folder / header).is_file())
        rows.append((label, next(folders, f"not found: {command}")))
    return [*rows, ("Cache", str(cache.folder()))]
