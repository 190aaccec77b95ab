"""What `make lab` would do in a fresh clone, on machines with various drivers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(os.name != "posix" or not shutil.which("make"), reason="needs make and a POSIX shell")
@pytest.mark.parametrize(
    "answer, extra",
    [
        ("", "cuda12"),
        ("NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.\n", "cuda12"),
        ("550.54.15, 7.5\n", "cuda12"),
        ("580.65.06, 7.5\n", "cuda13"),
        ("590.44.01, 12.0\n", "cuda13"),
        ("580.65.06, 9.0\n580.65.06, 6.1\n", "cuda12"),
    ],
)
def test_lab_installs_the_cupy_that_suits_the_driver(answer, extra, tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "workbench").symlink_to(ROOT / "workbench")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{answer}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    plan = subprocess.check_output(
        ["make", "--dry-run", "lab", "PYTHON=python"], cwd=tmp_path, env=environment, text=True
    )
    assert f'".[{extra},lab]"' in plan and "workbench install-nvcc" in plan
    assert (ROOT / plan.split()[-1]).name == "01_first_kernel.ipynb" and (ROOT / plan.split()[-1]).is_file()


@pytest.mark.skipif(os.name != "posix" or not shutil.which("make"), reason="needs make and a POSIX shell")
def test_the_dev_container_installs_what_the_tutorials_need():
    container = json.loads((ROOT / ".devcontainer/devcontainer.json").read_text())
    target = container["updateContentCommand"].rpartition("make ")[2]
    plan = subprocess.check_output(["make", "--dry-run", "--always-make", target], cwd=ROOT, text=True)
    assert ',lab]"' in plan and "install-nvcc" in plan and "jupyter lab" not in plan
    assert all((ROOT / path).is_file() for path in container["customizations"]["codespaces"]["openFiles"])
