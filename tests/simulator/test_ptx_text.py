"""Mutated PTX, all the way through the simulator.

A longer fuzzing run:  python tests/simulator/test_ptx_text.py ROUNDS
"""

import random
import re
import runpy
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.findings.listing import Listing
from workbench.analysis.trace import Trace
from workbench.ptx import parse
from workbench.simulator import machine
from workbench.simulator.image import Image
from workbench.simulator.job import Buffer, Job, Pointer
from workbench.simulator.memory.backing import Journal

HEAD = ".version 8.0\n.target sm_90\n.address_size 64\n"
CASES = Path(__file__).parents[1] / "cases"
SEEDS = [
    "conformance/function_pointer_table", "conformance/recursion_binomial_and_gcd", "conformance/atomics_32_bit",
    "conformance/warp_vote_match_reduce", "conformance/switch_bytecode_interpreter", "faults/label_assert_bug",
    "conformance/local_array_median_filter", "conformance/device_variable_initialisers", "hopper/cp_async_groups",
    "hopper/bulk_copy_round_trip", "hopper/mma_f16_ldmatrix", "hopper/named_barriers", "hopper/wmma_half",
]  # fmt: skip


def mutated(text, rng):
    tokens = re.findall(r"[%$\w]+|\s+|.", re.sub(r"//.*|\.loc\b.*", "", text))
    for _ in range(rng.randint(1, 3)):
        at = rng.choice([index for index, token in enumerate(tokens) if token.strip()])
        alike = [token for token in tokens if token[:1] == tokens[at][0] or token.isdigit() and tokens[at].isdigit()]
        odd = ["", "-1", "4294967296", "999999", "0", "_", "{", "}", ";", rng.choice(tokens)]
        tokens[at] = rng.choice(alike if rng.random() < 0.8 else odd)
    return "".join(tokens)


def simulate(text):
    module = parse(text)
    image = Image(module)
    for name, entry in module.entries.items():
        wide = [number for number, parameter in enumerate(entry.parameters) if parameter.size == 8]
        buffers = [Buffer(f"x{number}", np.arange(4096, dtype=np.int32) % 7) for number in wide]
        pointers = [Pointer(number, 0, index) for index, number in enumerate(wide)]
        values = [b"\5"] * len(entry.parameters)
        job = Job(name, (2, 1, 1), (64, 1, 1), 64, values, pointers, buffers, trace=True, max_instructions=50_000)
        traced = Trace(machine.run(image, job), Listing(name, text))
        assert repr(traced).startswith("Trace of")
        assert set(traced.accesses.array) <= set(traced.storage) and (traced.accesses.thread < 64).all()
        machine.run(image, replace(job, trace=False, journal=Journal()))  # a launch takes other paths


def fuzz(rounds):
    texts = []
    for seed in SEEDS:
        case = runpy.run_path(str(CASES / f"{seed}.py"))
        texts.append(wb.compile((CASES / f"{seed}.cu").read_text(), arch="sm_90")[case["KERNEL"]].ptx[:])
    endings = Counter()
    for number in range(rounds):
        try:
            simulate(mutated(texts[number % len(texts)], random.Random(number)))
            endings["ran"] += 1
        except wb.WorkbenchError as error:
            endings[type(error).__name__] += 1
    return endings


def test_a_missing_operand_is_malformed_rather_than_unsupported():
    image = Image(parse(HEAD + ".entry k() { .reg .b32 %r<2>; add.s32 %r1, 1; ret; }"), None)
    with pytest.raises(wb.CompileError, match="expected 3 operands, but found 2"):
        image.program("k")


def test_mutated_ptx_runs_or_is_refused():
    endings = fuzz(150)
    assert endings["ran"] > 10 and endings["CompileError"] > 10


if __name__ == "__main__":
    print(fuzz(int(sys.argv[1])))
