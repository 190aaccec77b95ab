"""This checkout against another, such as the last release: the waits, the simulator, and the jobs of growth.py.

    git worktree add --detach ../released 014c383
    python tests/benchmarks/against_checkout.py ../released

The two take turns, in processes of their own, since a shared machine's speed drifts. Each figure is the least of its
turns. Needs Linux.
"""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import growth
import numpy as np
import startup
from simulator import CUDA, TINY, WORKLOADS, least_seconds

import workbench as wb

HERE = Path(__file__).resolve().parents[2]
KERNELS = {each.label: each for each in [*WORKLOADS, TINY]}


def compare(labels, measure, subjects, turns):
    """`measure(subject)` gives the seconds for each label."""
    least = np.min([[measure(each) for each in subjects] for _ in range(turns)], axis=0) * 1e3
    for label, (there, here) in zip(labels, least.T, strict=True):
        print(f"{label:52}{there:10.2f} ms{here:10.2f} ms{there / here:8.2f}x", flush=True)


def waits(folder, checkout):
    cache = tempfile.mkdtemp(dir=folder)
    cold, warm = (startup.new_process(cache, edits, checkout) for edits in (0, startup.EDITS))
    return [cold["result"], cold["picture"], warm["result"], warm["picture"], statistics.median(warm["edit"])]


def serve():
    """Time each kernel whose label comes in: a launch with a new shape of array, and then the same again."""
    module = wb.compile(CUDA, arch="sm_90")
    for extra, line in enumerate(sys.stdin):
        workload = KERNELS[line.strip()]
        (a, b, c), launch = workload.arrays(), module[workload.kernel][workload.shape]
        arguments, seconds = (a, np.resize(b, b.size + extra), c, workload.n), []
        for check, is_first in (True, True), (True, False), (False, False):
            with wb.use(backend="cpu", check=check):
                runs = 1 if is_first else min(1 + int(0.1 / seconds[0]), 100)
                seconds.append(least_seconds(launch, *arguments, runs=runs))
        print(json.dumps(seconds), flush=True)


def server_in(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout), "TQDM_DISABLE": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, text=True, **pipes)


def ask(label, server):
    print(label, file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def job_seconds(label, folder, checkout):
    with tempfile.TemporaryDirectory(dir=folder) as empty:  # or a second turn would find its compile done
        return [next(growth.measure(label, growth.JOBS[label][1], empty, checkout))]


def main(other):
    checkouts = Path(other).resolve(), HERE
    if not (checkouts[0] / "workbench").is_dir():
        sys.exit(f"{other} is not a checkout of the workbench.")
    for checkout in checkouts:
        compileall.compile_dir(checkout / "workbench", quiet=1)
    print(f"{'':52}{'there':>13}{'here':>13}{'gain':>9}")
    with tempfile.TemporaryDirectory() as folder:
        labels = [f"first {what}, {caches} caches" for caches in ("empty", "warm") for what in ("result", "picture")]
        compare([*labels, "edited saxpy cell to its result"], partial(waits, folder), checkouts, turns=3)
        with server_in(checkouts[0]) as there, server_in(checkouts[1]) as here:
            for label in KERNELS:
                labels = [f"{label}: {how}" for how in ("first launch of a shape", "repeated", "repeated, unchecked")]
                compare(labels, partial(ask, label), (there, here), turns=8)
        for label, (_, usual, unit) in growth.JOBS.items():
            compare([f"{label}: {usual:,} {unit}"], partial(job_seconds, label, folder), checkouts, turns=3)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    serve() if sys.argv[1] == "--serve" else main(sys.argv[1])
