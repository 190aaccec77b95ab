"""The tutorials' benchmark must notice a wrong kernel and a missed target, and keep what it did not measure."""

import importlib
import json
from pathlib import Path

import pytest

from workbench.measure.timing import Timing


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("tutorials")


def timing(label, median_ms):
    return Timing(label, median_ms, 0.0, 3, "a GPU", bytes=10**9, peak_gbps=1000.0)


def test_targets_are_judged_against_the_library_or_the_copy_bandwidth(driver):
    from contests import COPY, Target

    timings = {"ours": timing("ours", 2.0), "theirs": timing("theirs", 1.5)}
    targets = [("theirs", 0.74), ("theirs", 0.76), (COPY, 0.49), (COPY, 0.51), ("not installed", 0.1)]
    verdicts = [driver.judge(Target("ours", *target), timings)[0] for target in targets]
    assert verdicts == [True, False, True, False, False]


def test_recording_one_section_keeps_the_others(driver, tmp_path):
    path = tmp_path / "recorded.json"
    for title, median_ms in ("first", 1.0), ("second", 2.0), ("first", 3.0):
        driver.record(path, title, {"ours": timing("ours", median_ms)})
    sections = {title: Timing(**row) for title, (row,) in json.loads(path.read_text()).items()}
    assert sections == {"first": timing("ours", 3.0), "second": timing("ours", 2.0)}


@pytest.mark.gpu
def test_a_kernel_that_skips_an_element_is_wrong_even_after_a_right_one(driver):
    from contests import Contest, normal

    kernels = {"right": lambda y, x: y.__setitem__(..., x), "short": lambda y, x: y.__setitem__(slice(99), x[:99])}
    contest = Contest("copy", lambda: (normal(100), normal(100)), lambda y, x: x, kernels)
    assert driver.wrong_kernels(contest, contest.inputs()) == {"short": 1}
