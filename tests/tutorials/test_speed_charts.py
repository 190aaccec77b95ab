"""notebooks/course.py: live figures where there is a GPU, and recorded ones, labelled as such, where there is not."""

import dataclasses
import json
import re
import sys

import pytest
from refresh import NOTEBOOKS

import workbench as wb


@pytest.fixture
def course(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(NOTEBOOKS)
    import course

    rows = [dataclasses.asdict(wb.Timing(label, ms, 0.0, 9, "Old Card")) for label, ms in (("torch", 4), ("mine", 2))]
    monkeypatch.setattr(course, "RECORDED", tmp_path / "recorded.json")
    course.RECORDED.write_text(json.dumps({"job": rows}))
    return course


def chart(course, inputs, **options):
    contest = course.Contest("job", inputs, **options)
    contest.library("torch", lambda x: x + 1, torch=True)
    picture = contest.time("mine", lambda x: x + 1)._picture()
    assert repr(contest) == "job: torch; mine"
    return [bar.label for bar in picture.rows[0][0].bars], " ".join(note.text for note in picture.notes)


def test_it_imports_only_the_public_api():
    text = (NOTEBOOKS / "course.py").read_text()
    assert re.findall(r"(?m)^ *(?:from|import) workbench.*", text) == ["import workbench as wb"]
    assert set(re.findall(r"\bwb\.(\w+)", text)) <= set(wb.__all__)


def test_with_no_gpu_the_recording_is_shown_with_its_card(course):
    with wb.use(backend="cpu"):
        labels, notes = chart(course, inputs=pytest.fail)
        assert "Not recorded: new" in repr(course.Contest("job", pytest.fail).time("new", pytest.fail))
    assert labels == ["torch", "mine"]
    assert notes.startswith("Recorded on Old Card")


@pytest.mark.gpu
def test_a_gpu_without_pytorch_still_measures(course, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with wb.use(backend="gpu"):
        labels, notes = chart(course, lambda: (course.random(100, 100),))
    assert labels == ["mine"]
    assert notes.startswith("Measured just now") and "Not installed: torch" in notes


@pytest.mark.gpu
def test_a_gpu_that_is_too_small_or_too_old_falls_back_to_the_recording(course):
    import cupy

    with wb.use(backend="gpu"):
        assert "too little free memory" in chart(course, lambda: (cupy.empty(1 << 42, "uint8"),))[1]
        assert "do not run on" in chart(course, pytest.fail, capability=10)[1]
        greedy = course.Contest("job", tuple).time("mine", lambda: cupy.empty(1 << 42, "uint8"))
    assert "too little free memory" in greedy._picture().notes[0].text
