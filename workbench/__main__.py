"""`python -m workbench`: which back end would run, what is installed, and what to install for the rest."""

import argparse
import platform
import sys
from importlib import metadata

from .api import settings
from .compiler import describe_toolchain
from .compiler.tools import INSTALL_TOOL, find_tool, install_nvcc
from .devices.cuda import discovery
from .errors import WorkbenchError

# The distributions that can provide each part, and what it is needed for.
_PACKAGES = {
    "NumPy": (["numpy"], "everything"),
    "llvmlite": (["llvmlite"], "the simulator"),
    "pyelftools": (["pyelftools"], "the types of parameters"),
    "tensor-layouts": (["tensor-layouts"], "layouts"),
    "IPython": (["ipython"], "the magics"),
    "matplotlib": (["matplotlib", "matplotlib-base"], "saved pictures"),
    "anywidget": (["anywidget"], "live pictures"),
    "ipywidgets": (["ipywidgets"], "live pictures"),
    "JupyterLab": (["jupyterlab"], "the tutorials, unless you have another Jupyter"),
}
_TOOLS = {"nvcc": "whole programs", "g++": "whole programs", "nvdisasm": "machine code"}
_CUPY = ["cupy-cuda13x", "cupy-cuda12x", "cupy", "cupy-core"]


def report() -> list[tuple[str, str]]:
    try:
        backend = settings.describe_backend()
    except WorkbenchError as error:
        backend = f"none: {error}"
    rows = [
        ("Workbench", ", ".join(_versions(["kernel-workbench"]).values()) or "running from source"),
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        ("Back end", backend),
        *_gpu_rows(),
        *describe_toolchain(),
    ]
    for name, purpose in _TOOLS.items():
        rows.append((name, str(find_tool(name) or f"missing; for {purpose}: {INSTALL_TOOL[name]}")))
    for label, (names, purpose) in _PACKAGES.items():
        found = ", ".join(_versions(names).values())
        rows.append((label, found or f"missing; for {purpose}: pip install {names[0]}"))
    return rows


def _gpu_rows() -> list[tuple[str, str]]:
    installed = _versions(_CUPY)
    cupy = ", ".join(f"{version} ({name})" for name, version in installed.items())
    if len(installed.keys() - {"cupy", "cupy-core"}) > 1:
        cupy += "; these overwrite each other: uninstall both, then install one"
    try:
        major, minor = discovery.driver_version()
    except OSError:
        remedy = 'only a GPU needs it: pip install "kernel-workbench[cuda12]", or [cuda13] with a CUDA 13 driver'
        return [("Driver", "none found"), ("CuPy", cupy or f"missing; {remedy}")]
    remedy = f'pip install "kernel-workbench[cuda{min(max(major, 12), 13)}]"'
    return [("Driver", f"supports CUDA {major}.{minor}"), ("CuPy", cupy or f"missing; to use the GPU: {remedy}")]


def _versions(names: list[str]) -> dict[str, str]:
    found = {}
    for name in names:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def print_report() -> int:
    rows = report()
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        print(f"{label:<{width}}  {text}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("python -m workbench", description="With no command, report what is installed.")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("install-nvcc", help="install nvcc and nvdisasm where they disturb no other package")
    return install_nvcc() if parser.parse_args().command == "install-nvcc" else print_report()


if __name__ == "__main__":
    sys.exit(main())
