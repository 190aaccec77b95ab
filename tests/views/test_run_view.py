"""The timeline of a whole program."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from picture_parts import change, click, grid, press

import workbench as wb
from workbench.programs.report import Entry
from workbench.views import runs

PROGRAMS = Path(__file__).parents[1] / "programs"  # whose builds the programs' own tests share
TITLE = "What it asked for"


def run_of(log, findings=()):
    return wb.Run("", "", 0, list(findings), [], True, False, log)


def texts(picture):
    return [text for text in np.char.strip(grid(picture, TITLE).fields["label"]).ravel() if text]


def rows(log):
    return {slot.entry.label: range(slot.top, slot.end) for slot in runs.placed(log, log)[0]}


def test_work_is_drawn_until_something_waits_for_it():
    log = [
        Entry("allocate", "x", "host", 1),
        Entry("copy", "in", "a", 2),
        Entry("launch", "free-running", "b", 3),
        Entry("launch", "after an event", "c", 4, after=[1]),
        Entry("wait", "c", "host", 5, after=[3]),
        Entry("host", "reads", "host", 6),
    ]
    assert rows(log) == {
        "x": range(0, 1), "in": range(1, 2), "free-running": range(1, 4), "after an event": range(2, 3),
        "c": range(1, 3), "reads": range(3, 4),
    }  # fmt: skip


@pytest.mark.parametrize("seed", range(20))
def test_ordered_work_never_shares_a_row(seed):
    rng, log, before, known = np.random.default_rng(seed), [], [], {}
    for at in range(30):
        stream = str(rng.choice(["host", "a", "b", "c"]))
        others = [each for each in range(at) if log[each].stream not in ("host", stream)]
        after = [int(rng.choice(others))] if others and rng.random() < 0.4 else []
        log.append(Entry("launch" if stream != "host" else "wait" if after else "host", str(at), stream, at, 0, after))
        before.append(known.get(stream, set()).union(known.get("host", ()), *(before[each] | {each} for each in after)))
        known[stream] = before[at] | {at}
    drawn = rows(log)
    for first, second in combinations(range(30), 2):
        if first in before[second]:
            start = drawn[str(second)].stop if log[second].kind == "wait" else drawn[str(second)].start
            assert drawn[str(first)] and drawn[str(first)].stop <= start


def test_loops_fold_but_a_finding_stays():
    turn = [("copy", 1), *[("launch", 2)] * 20, ("copy", 3)]
    log = [Entry(kind, f"turn {number}", "s", line) for number in range(500) for kind, line in turn]
    finding = wb.Finding("race", (3,), "Race on x[0]\n  details")
    log[22 * 250 + 21].findings.append(finding)
    picture = run_of(log, [finding])._picture()
    assert len(texts(picture)) < 30 and [note.text for note in picture.notes] == ["Race on x[0]"]
    panel = grid(picture, TITLE)
    assert panel.fields["label"][panel.marks[0].where].tolist() == ["turn 250, line 3"]
    assert {"turn 0, line 1", "turn 499, line 3"} <= set(texts(picture))
    assert "… 18 more turns of the loop …" in [box.label for box in panel.boxes]


def test_a_long_run_with_no_loops_has_pages_and_opens_at_its_finding():
    log = [Entry("launch", "k", f"s{line % 3}", line) for line in range(1, 10_001)]
    log[7000].findings.append(finding := wb.Finding("race", (7001,), "Race"))
    run = run_of(log, [finding])
    assert "k, line 7001" in texts(run._picture())
    assert "k, line 10000" in texts(last := change(run._picture(), page=25))
    assert "k, line 7001" in texts(change(last, finding=0))
    assert len(run._repr_mimebundle_(["image/png"])["image/png"]) < 100_000


def test_a_run_with_no_log_is_only_text():
    assert list(run_of([])._repr_mimebundle_()) == ["text/plain"]


def test_a_race_is_marked_in_both_streams_and_a_launch_opens_its_trace(on_cpu):
    with wb.tracing():
        run = wb.run(PROGRAMS / "mistakes/streams_without_event_bug.cu", quiet=True)
    picture = run._picture()
    panel = grid(picture, TITLE)
    assert len(set(np.nonzero(panel.marks[0].where)[1])) == 2
    launch = int(np.flatnonzero(np.char.find(panel.fields["label"], "<<<") >= 0)[0])
    opened = click(picture, TITLE, launch)
    assert opened.title == run.traces[0]._picture().title
    assert texts(press(opened, "↩ timeline")) == texts(picture) == texts(click(picture, TITLE, 0))
