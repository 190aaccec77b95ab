"""Finds and installs the programs that NVRTC cannot stand in for: nvcc, its host compiler, and nvdisasm."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

INSTALL_NVCC = "python -m workbench install-nvcc"
INSTALL_TOOL = {**dict.fromkeys(["nvcc", "ptxas", "nvdisasm"], INSTALL_NVCC), "g++": "sudo apt install g++"}

# Not in site-packages: there, CuPy for CUDA 12 would take these wheels' headers and cuRAND in place of its own.
_FOLDER = Path(sys.prefix, "nvcc")
_TOOL_FOLDERS = ("cu13/bin", "cuda_nvcc/bin")  # the second is CUDA 12's, with only ptxas
_WHEELS = (
    *(f"nvidia-{part}==13.0.*" for part in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl")),
    "nvidia-curand==10.4.0.*",
    "nvidia-cuda-nvdisasm==13.*",
)


def find_tool(name: str) -> Path | None:
    """The program on the PATH, else the one that `install_nvcc` brought, else one from a wheel on Python's path."""
    wheels = [root / folder for folder in _TOOL_FOLDERS for root in wheel_roots()]
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, wheels)))
    return Path(found) if found else None


def wheel_roots() -> list[Path]:
    return [Path(root, "nvidia").absolute() for root in (str(_FOLDER), *sys.path)]


def install_nvcc() -> int:
    """Put NVIDIA's wheels in a folder of their own, inside this Python's environment. Returns pip's exit status."""
    options = ["--upgrade", "--no-deps", "--target", str(_FOLDER)]
    return subprocess.call([sys.executable, "-m", "pip", "install", *options, *_WHEELS])
