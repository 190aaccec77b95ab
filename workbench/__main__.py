"""`python -m workbench`: which back end would run, what is installed, and what to install for the rest."""

import argparse
import math
import platform
import signal
import sys
from contextlib import nullcontext
from importlib import metadata
from itertools import islice

from . import cache
from .api import settings
from .compiler import toolchain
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
_TOOLS = {"nvcc": "whole programs", "g++": "whole programs", "nvdisasm": "machine code and profiles"}
_SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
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
        *_compiler_rows(),
        ("Cache", cache.describe()),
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


def _compiler_rows() -> list[tuple[str, str]]:
    try:
        found = toolchain.toolchain()
    except WorkbenchError as error:
        return [("NVRTC", str(error))]
    rows = [("NVRTC", f"{found.version[0]}.{found.version[1]}, from {found.path}")]
    for label, header in (toolchain.HEADER_PARTS | {"CuTe": "cute/tensor.hpp"}).items():
        command = toolchain.INSTALL_CUTE if label == "CuTe" else toolchain.install_headers()
        folders = (str(folder) for folder in toolchain.header_folders() if (folder / header).is_file())
        rows.append((label, next(folders, f"not found: {command}")))
    return rows


def _versions(names: list[str]) -> dict[str, str]:
    return {name: each.version for name in names for each in islice(metadata.distributions(name=name), 1)}


def print_report() -> int:
    rows = report()
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        print(f"{label:<{width}}  {text}")
    return 0


def run_program(files: list[str], options: list[str], args: list[str], timeout: float | None, trace: bool) -> int:
    """The program's own status, as a shell would give it; 1 if that is 0 but there is a finding."""
    from .programs.building.recipe import recipe_of
    from .programs.run import execute

    try:
        with settings.tracing() if trace else nullcontext():
            result = execute(recipe_of(files, options, {}), args, stdin=None, most_shown=math.inf, timeout=timeout)
    except WorkbenchError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    for each in result.traces:
        print(each, file=sys.stderr)
    return 128 - result.returncode if result.returncode < 0 else result.returncode or int(bool(result.findings))


def calibrate_gpu(file: str | None) -> int:
    from .measure.profiling.calibration import calibrate

    try:
        written = calibrate(file)
    except (OSError, WorkbenchError) as error:
        print(error, file=sys.stderr)
        return 1
    print(f'Wrote {written}. Use it on any machine with launch.profile(..., gpu="{written}").')
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("python -m workbench", description="With no command, report what is installed.")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("install-nvcc", help="install nvcc and nvdisasm where they disturb no other package")
    calibrate = commands.add_parser("calibrate", help="measure this GPU, so that launch.profile can estimate for it")
    calibrate.add_argument("file", nargs="?", help="where to write its figures")
    run = commands.add_parser(
        "run",
        usage="python -m workbench run [--timeout SECONDS] [NVCC FLAGS] FILE... [-- ARGS]",
        help="build and run a whole program, and name its mistakes",
        allow_abbrev=False,
    )
    run.add_argument("--timeout", type=float, metavar="SECONDS", help="end the program after so long")
    run.add_argument("--trace", action="store_true", help="simulate it, and print the trace of each launch")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    chosen, others = parser.parse_known_args(words[:end])
    if chosen.command == "run":
        files = [word for word in others if word.endswith(_SOURCE_SUFFIXES) and not word.startswith("-")]
        if not files:
            run.error("name a .cu file")
        options = [word for word in others if word not in files]
        return run_program(files, options, words[end + 1 :], chosen.timeout, chosen.trace)
    parser.parse_args()
    if chosen.command == "calibrate":
        return calibrate_gpu(chosen.file)
    return install_nvcc() if chosen.command == "install-nvcc" else print_report()


if __name__ == "__main__":
    sys.exit(main())
