"""Works round a fault of NVRTC 12 on Arm hosts, such as a Linux container on a Mac."""

import platform

from .toolchain import toolchain


def mended_headers() -> dict[str, str]:
    """There, passing a `__nv_bfloat162` to one of NVRTC's built-in functions compiles to a trap.

    Before 12.3 those functions were not built in, and the header still defines them if told that NVRTC is that old.
    """
    if platform.machine() != "aarch64" or toolchain().version[0] != 12:
        return {}
    paths = [path for folder in toolchain().header_folders if (path := folder / "cuda_bf16.h").is_file()]
    return {path.name: path.read_text("latin-1").replace("__CUDACC_VER_MINOR__ >= 3", "0") for path in paths[:1]}
