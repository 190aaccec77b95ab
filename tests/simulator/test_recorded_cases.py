"""Every recorded case, judged as tests/run_cases.py judges it."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import record_cases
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


def test_a_new_case_is_recorded_only_if_it_matches_its_reference(tmp_path, backend):
    original = CASES[0].parents[1] / "conformance" / "warp_vote_match_reduce.py"
    path, text = tmp_path / original.name, original.read_text()
    shutil.copy(original.with_suffix(".cu"), tmp_path)
    path.write_text(text + "\nright = reference\nreference = lambda a: {k: v + 1 for k, v in right(a).items()}")
    assert "differs from the reference" in record_cases.record(path)
    assert not path.with_suffix(".npz").exists()
    path.write_text(text)
    assert record_cases.record(path) is None
    np.testing.assert_equal(*(dict(np.load(each.with_suffix(".npz"))) for each in (path, original)))
    assert "exists" in record_cases.record(path)


def test_no_case_is_recorded_on_a_card_that_may_leave_it_to_the_simulator(attach, monkeypatch):
    attach("Tesla T4")
    monkeypatch.setattr("sys.argv", ["record_cases.py", "new.py"])
    with pytest.raises(SystemExit, match="recorded on sm_90.*sm_75"):
        runpy.run_path(record_cases.__file__, run_name="__main__")
