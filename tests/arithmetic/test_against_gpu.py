"""Every arithmetic form against what a GPU computed. See record.py."""

import itertools
import platform
from functools import partial

import numpy as np
import pytest
import recording
from list_forms import all_statements
from samples import input_planes
from simulation import Warps, form_of, one_of_each_kind
from tolerances import too_far

from workbench.simulator import jit
from workbench.simulator.arithmetic import native

RECORDED = recording.load()
NAMES = sorted({statement.split(".")[0] for statement in RECORDED})
BATCH = 300
OPTIMISED_PER_NAME = 100  # the optimiser would take minutes over the thousands of forms of set, setp and cvt
QUICK_PER_NAME = 12


def difference(statement, actual):
    """A description of the first wrong result, or None."""
    digest, expected = RECORDED[statement]
    if statement.is_approximate:
        is_wrong = too_far(statement, actual, expected)
    elif recording.digest(actual) == digest:
        return None
    else:
        is_wrong = (actual[:, : expected.shape[1]] != expected).any(axis=0)
        if not is_wrong.any():
            return f"{statement}: wrong after the first {expected.shape[1]} samples; record.py --keep shows more"
    for sample in np.flatnonzero(is_wrong)[:1]:
        given, ours, theirs = (
            " ".join(f"{word:08x}" for word in planes[:, sample])
            for planes in (input_planes(statement), actual, expected)
        )
        return f"{statement}: {given} gives {ours}, but {theirs} on the GPU (low words first)"
    return None


def check(statements):
    problems = []
    for start in range(0, len(statements), BATCH):
        forms = {statement: form_of(statement) for statement in statements[start : start + BATCH]}
        addresses = native.load(list(forms.values()))
        problems += [difference(statement, Warps(statement).run(addresses[form])) for statement, form in forms.items()]
    assert not any(problems), "\n".join(itertools.islice(filter(None, problems), 20))


def test_the_recording_has_every_form():
    assert set(all_statements()) == set(RECORDED), "the table has changed: run record.py"


def sample_of(name):
    statements = [statement for statement in RECORDED if statement.startswith(f"{name}.")]
    return statements[:: 7 if name.startswith("v") else len(statements) // OPTIMISED_PER_NAME | 1]


@pytest.mark.parametrize("name", NAMES)
def test_a_few_forms_match(name):
    statements = sample_of(name)
    check(statements[:: len(statements) // QUICK_PER_NAME | 1])


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_results_match(name):
    check(sample_of(name))


@pytest.mark.slow
def test_every_other_form_matches_without_the_optimiser(monkeypatch):
    monkeypatch.setattr(jit, "load", partial(jit.load, optimise=False))
    check(sorted(set(RECORDED).difference(*map(sample_of, NAMES))))


@pytest.mark.slow
def test_results_match_on_the_plainest_processor(monkeypatch):
    """With no AVX, FMA or F16C, LLVM leans on library functions, and only the C library's are there."""
    name = "x86-64" if platform.machine().lower() in ("x86_64", "amd64") else "generic"
    plainest = jit.Processor(jit.host().triple, name, "")
    monkeypatch.setattr(jit, "host", lambda: plainest)
    check(one_of_each_kind(RECORDED))


@pytest.mark.parametrize("statement", ["add.f32 f32, f32, f32", "ex2.approx.f32 f32, f32"])
def test_a_wrong_result_is_noticed(statement):
    statement = next(each for each in RECORDED if each == statement)
    form = form_of(statement)
    results = Warps(statement).run(native.load([form])[form])
    results[0, -1] ^= 0x10
    assert difference(statement, results)
