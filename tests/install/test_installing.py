"""Plain pip installs the package into a bare venv, where it works with no CuPy, CUDA toolkit or C++ compiler."""

import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Machine:
    """A venv outside the checkout, whose programs see nothing else."""

    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "a venv"
        venv.create(self.prefix, symlinks=os.name == "posix")
        scripts = sysconfig.get_path("scripts", "venv", {"base": self.prefix})
        self._python = shutil.which("python", path=scripts)
        needed = {name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ}  # by Windows
        homes = dict.fromkeys(["HOME", "USERPROFILE"], str(folder))
        self._environment = {**needed, **homes, "PATH": scripts, "WORKBENCH_CACHE": str(folder / "cache")}

    def pip(self, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = sys.executable, "-m", "pip", "--python", self._python, *arguments
        return output_of(*command, cwd=self.folder, env=environment)

    def install(self, source):
        self.pip("uninstall", "--yes", PROJECT["name"])
        self.pip("install", "--no-compile", source)

    def python(self, *arguments, settings=None):
        """`settings` is a whole environment, for a command that needs this machine's way to a package index."""
        environment = {**settings, "PYTHONPATH": ""} if settings else self._environment
        return output_of(self._python, "-X", "utf8", *arguments, cwd=self.folder, env=environment)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("machine").resolve())
    yield machine
    shutil.rmtree(machine.prefix)


@pytest.fixture(scope="module")
def wheel(machine):
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", machine.folder, ROOT)
    return next(machine.folder.glob("*.whl"))


def check_installation(machine):
    report = dict(re.split(r"  +", line, maxsplit=1) for line in machine.python("-m", "workbench").splitlines())
    assert report["Workbench"] == PROJECT["version"]
    assert report["CuPy"].startswith("missing")
    assert f", from {machine.prefix}" in report["NVRTC"]
    for headers in ("CUDA headers", "CUDA crt headers", "CUB and libcu++"):
        assert Path(report[headers]).is_relative_to(machine.prefix)
    assert (machine.prefix / "share/jupyter/labextensions/workbench-cuda/package.json").is_file()

    printed = machine.python(shutil.copy(Path(__file__).with_name("first_session.py"), machine.folder))
    result, shown = pickle.loads((machine.folder / "session.pickle").read_bytes())
    assert "Kernels run on the CPU" in printed
    assert result == [i / 2 for i in range(50)]
    assert "application/vnd.jupyter.widget-view+json" in shown
    assert len(Image.open(io.BytesIO(shown["image/png"])).getcolors()) > 8


def test_the_wheel_holds_every_file_of_the_package(wheel):
    paths = (path for path in (ROOT / "workbench").rglob("*.*") if path.suffix in (".py", ".h", ".js", ".css"))
    wanted = {path.relative_to(ROOT).as_posix() for path in paths if "highlighting" not in path.parts}
    assert wanted - set(zipfile.ZipFile(wheel).namelist()) == set()


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no NVRTC")
def test_a_wheel_installs_and_runs_a_cell(machine, wheel):
    machine.install(wheel)
    check_installation(machine)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no NVRTC")
@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs git, and a clone")
@pytest.mark.slow
def test_a_git_url_installs_and_runs_a_cell(machine):
    machine.install(f"git+{ROOT.as_uri()}")
    check_installation(machine)


def test_conda_has_the_same_requirements_as_pip():
    listed = re.findall(r"- (\S+)", (ROOT / "environment.yml").read_text().replace("matplotlib-base", "matplotlib"))
    required = [line.partition(";")[0] for line in PROJECT["dependencies"] if not line.startswith("nvidia-")]
    assert {*required, "cuda-nvcc", "gxx"} <= set(listed)
    assert not any("cutlass" in name for name in listed)  # with its dependencies, it would break CuPy


def test_the_cute_extra_brings_no_package_but_its_own(machine):
    """So it cannot replace anything that a working CuPy depends on."""
    wanted = PROJECT["optional-dependencies"]["cute"]
    plan = json.loads(machine.pip("install", "--dry-run", "--quiet", "--report", "-", *wanted))
    assert [each["metadata"]["name"] for each in plan["install"] if not each["requested"]] == []


@pytest.mark.skipif(sys.platform != "linux", reason="whole programs are built on Linux")
@pytest.mark.slow
def test_nvcc_installs_out_of_cupys_sight(machine, wheel):
    machine.install(wheel)
    machine.pip("install", "pip")
    machine.python("-m", "workbench", "install-nvcc", settings=os.environ)
    report = dict(re.split(r"  +", line, maxsplit=1) for line in machine.python("-m", "workbench").splitlines())
    assert "release 13.0" in output_of(report["nvcc"], "--version") and Path(report["nvdisasm"]).is_file()
    as_cupy_does = "from cuda.pathfinder import find_nvidia_header_directory as find; print(find('cudart'))"
    assert machine.python("-c", as_cupy_does).strip().endswith("cuda_runtime/include")
    assert report["NVRTC"].startswith("12.")
