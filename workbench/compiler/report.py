"""What the compiler found on this machine, for `python -m workbench`."""

from .. import cache
from ..errors import CompileError
from .toolchain import HEADER_PARTS, INSTALL_CUTE, header_folders, install_headers, toolchain


def describe_toolchain() -> list[tuple[str, str]]:
    try:
        tools = toolchain()
    except CompileError as error:
        return [("NVRTC", str(error)), ("Cache", cache.describe())]
    rows = [("NVRTC", f"{tools.version[0]}.{tools.version[1]}, from {tools.path}")]
    for label, header in (HEADER_PARTS | {"CuTe": "cute/tensor.hpp"}).items():
        command = INSTALL_CUTE if label == "CuTe" else install_headers()
        folders = (str(folder) for folder in header_folders() if (folder / header).is_file())
        rows.append((label, next(folders, f"not found: {command}")))
    return [*rows, ("Cache", cache.describe())]
