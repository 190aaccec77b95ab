"""Every recorded case, judged as tests/run_cases.py judges it."""

import runpy
from pathlib import Path

import pytest
import run_cases

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*/*.py"))


def marks_of(path):
    """CuTe takes long to compile, but the compiler's tests need one of its cases anyway."""
    is_slow = path.stem.startswith("cute_") and path.stem != "cute_tiled_copy_parameter"
    return [pytest.mark.slow] if is_slow else []


def each(paths):
    cases = [pytest.param(path, id=f"{path.parent.name}/{path.stem}", marks=marks_of(path)) for path in paths]
    return pytest.mark.parametrize("path", cases)


@each(path for path in CASES if not path.stem.endswith("_bug"))
def test_outputs(path, backend):
    assert run_cases.outputs(path, runpy.run_path(str(path))) is None


@each(CASES)
def test_findings(path):
    assert run_cases.findings(path, runpy.run_path(str(path))) is None


@each(path for path in CASES if path.parent.name == "access")
def test_counters(path):
    assert run_cases.counters(path, runpy.run_path(str(path))) == ""
