"""Every notebook passes strict nbval, puts each of its kernels to the test, and is committed in a clean state."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from refresh import NOTEBOOKS, WIDGET_VIEW, refresh

from workbench.api.loading import names_in

EVERY_NOTEBOOK = pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def validate(path, backend, folder):
    """Run strict nbval on a notebook, with the audit loaded, and return the kernels that were never tested."""
    profile, report = folder / "profile_default", folder / "audit.json"
    profile.mkdir()
    (profile / "ipython_config.json").write_text(json.dumps({"InteractiveShellApp": {"extensions": ["kernel_audit"]}}))
    search_path = [str(Path(__file__).parent), str(NOTEBOOKS.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "IPYTHONDIR": str(folder),
        "KERNEL_AUDIT": str(report),
        "PYTHONPATH": os.pathsep.join(search_path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "WORKBENCH_BACKEND": backend,
    }
    strict = ["-p", "nbval.plugin", "--nbval", "--nbval-current-env", "--nbval-sanitize-with", NOTEBOOKS / "nbval.cfg"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *strict, path]
    run = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", errors="replace")
    assert run.returncode == 0, run.stdout + run.stderr
    return untested(code_cells(path), json.loads(report.read_text(encoding="utf-8")))


def untested(cells, verdicts):
    tags = [cell.metadata.get("tags", []) for cell in cells]
    tested = {
        (source, name)
        for source, name, verdict, number in verdicts
        if verdict != "unequal" or "wrong-on-purpose" in tags[number - 1]
    }
    missed = []
    for cell in cells:
        first_line, _, source = cell.source.partition("\n")
        magic = re.match(r"%%(cuda|ptx)\b", first_line)
        does_not_compile = any(output.get("ename") == "CompileError" for output in cell.outputs)
        if magic and not does_not_compile:
            names = [name.rpartition("::")[2] for name in names_in(magic[1], source)]
            missed += [name for name in names if (source.strip(), name) not in tested]
    return missed


@EVERY_NOTEBOOK
def test_passes_strict_nbval_and_tests_every_kernel(path, backend, tmp_path):
    assert validate(path, backend, tmp_path) == []


@pytest.mark.slow
def test_the_audit_catches_kernels_that_escape(tmp_path, monkeypatch):
    names = ["never_launched", "never_compared", "overwritten", "wrong", "right"]
    cells = [
        "%load_ext workbench\nimport numpy as np\ny, other = np.zeros((2, 1), np.int32)",
        "%%cuda\n" + "\n".join(f"__global__ void {name}(int* y) {{ *y = 1; }}" for name in names),
        "wrong[1, 1](y)\n%compare y, [2]",
        "never_compared[1, 1](other)\noverwritten[1, 1](y)\nright[1, 1](y)\n%compare y, [1]",
    ]
    path = tmp_path / "escapes.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells]), path)
    monkeypatch.setenv("WORKBENCH_BACKEND", "cpu")
    refresh(path)
    assert validate(path, "cpu", tmp_path) == names[:-1]


@EVERY_NOTEBOOK
def test_no_cell_is_skipped_or_ignored(path):
    for cell in code_cells(path):
        assert set(cell.metadata.get("tags", [])) <= {"raises-exception", "wrong-on-purpose"}, cell.source
        assert not re.search("NBVAL_|PYTEST_VALIDATE", cell.source), cell.source
        assert cell.execution_count, cell.source


@EVERY_NOTEBOOK
def test_only_cells_that_say_so_go_wrong(path):
    for cell in code_cells(path):
        tags, text = cell.metadata.get("tags", []), json.dumps(cell.outputs)
        assert ("raises-exception" in tags) == any(output.output_type == "error" for output in cell.outputs), text
        assert ("wrong-on-purpose" in tags) == ("Not equal" in text), cell.source


@EVERY_NOTEBOOK
def test_kernels_live_in_cuda_cells(path):
    assert not [cell for cell in code_cells(path) if "__global__" in cell.source and cell.source[:6] != "%%cuda"]


@EVERY_NOTEBOOK
def test_reads_well_on_github(path):
    notebook = nbformat.read(path, as_version=4)
    outputs = [output for cell in code_cells(path) for output in cell.outputs]
    assert "widgets" not in notebook.metadata
    assert not any(WIDGET_VIEW in output.get("data", {}) for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert max(len(json.dumps(output)) for output in outputs) < 300_000
    assert "Not recorded" not in json.dumps(outputs), "run tests/benchmarks/tutorials.py --record on a GPU"
    for cell in notebook.cells:
        for link in re.findall(r"\]\(([^):#]+)\)", cell.source if cell.cell_type == "markdown" else ""):
            assert (NOTEBOOKS / link).exists()
