"""How near `launch.profile` comes to measured times, for each set of kernel families.

    python tests/benchmarks/estimates.py [SET...] [--gpu H100] [-v]    # needs no GPU
    python tests/benchmarks/estimates.py --ladders                     # the tutorials' steps, against recorded.json
    python tests/benchmarks/estimates.py [SET...] --record             # times them on this GPU, into times.json

A family's LAUNCHES gives each kernel's grid, block and shared bytes, and the one reason that it was written to be slow.
"""

import argparse
import itertools
import json
import runpy
import time
from pathlib import Path
from unittest.mock import patch

import contests_matmul
import contests_softmax
import numpy as np
from contests import NOTEBOOKS

import workbench as wb

FOLDER = Path(__file__).with_name("families")
TIMES = FOLDER / "times.json"


def launches(name):
    for path in sorted((FOLDER / name).glob("*.py")):
        family, module = runpy.run_path(str(path)), wb.load(path.with_suffix(".cu"))
        args = list(family["args"](np.random.default_rng(0)).values())
        for kernel, (*shape, cause) in family["LAUNCHES"].items():
            yield f"{path.stem}.{kernel}", module[kernel][tuple(shape)], args, cause


def record(name):
    times = json.loads(TIMES.read_text())
    own = times.setdefault(wb.active_gpu().name.split()[1], {})
    with wb.use(check=False):
        for label, launch, args, _ in launches(name):
            own[label] = float(f"{wb.time(launch, *args).median_ms:.4g}")
    TIMES.write_text(json.dumps(times, indent=1) + "\n")


def judge(name, gpu, verbose):
    measured = json.loads(TIMES.read_text())[gpu]
    estimated, named, blamed, seconds = {}, [], [], []
    for label, launch, args, cause in launches(name):
        start = time.process_time()
        profile = launch.profile(*args, gpu=gpu)
        seconds.append(time.process_time() - start)
        estimated[label], first = profile.estimated_ms, profile.causes[0].kind if profile.causes else None
        named += [first == cause] if cause else []
        blamed += [] if cause else [bool(first)]
        if verbose:
            print(f"  {label}: {estimated[label]:.3g} ms for {measured[label]:.3g}; {first} for {cause}", flush=True)
    errors = np.exp(np.abs(np.log([estimated[label] / measured[label] for label in estimated])))
    pairs = [(a, b) for a, b in itertools.combinations(estimated, 2) if a.split(".")[0] == b.split(".")[0]]
    ordered = [(estimated[a] - estimated[b]) * (measured[a] - measured[b]) > 0 for a, b in pairs]
    print(
        f"{name}, {len(errors)} kernels, {gpu}: median error {np.median(errors):.2f}x, worst {errors.max():.1f}x, "
        f"within 2x {np.mean(errors <= 2):.0%}, cause first {sum(named)}/{len(named)}, pairs in order "
        f"{sum(ordered)}/{len(ordered)}, good kernels blamed {sum(blamed)}/{len(blamed)}, slowest {max(seconds):.1f} s"
    )


def estimate_of(function, *args):
    """Of all the launches that a function makes."""
    profiles = []
    with patch.object(wb.Launch, "__call__", lambda launch, *args: profiles.append(launch.profile(*args, gpu="H200"))):
        function(*args)
    return sum(each.estimated_ms for each in profiles), [cause.kind for each in profiles for cause in each.causes]


def judge_ladders():
    recorded = json.loads((NOTEBOOKS / "recorded.json").read_text())
    for subject in (contests_matmul, contests_softmax):
        for contest in subject.contests():
            with patch.object(subject, "normal", lambda *shape: np.zeros(shape, np.float32)):
                inputs = contest.inputs()
            measured = {row["label"]: row["median_ms"] for row in recorded[contest.title]}
            print(contest.title)
            estimated = {}
            for label, kernel in contest.kernels.items():
                estimated[label], causes = estimate_of(kernel, *inputs)
                print(f"  {label}: {estimated[label]:.3g} ms for {measured[label]:.3g}", *causes, flush=True)
            for a, b in itertools.permutations(estimated, 2):
                if measured[a] > 1.15 * measured[b] and estimated[a] <= estimated[b]:
                    print(f"  OUT OF ORDER: {a} and {b}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", default=sorted(each.name for each in FOLDER.iterdir() if each.is_dir()))
    parser.add_argument("--gpu", default="H200")
    parser.add_argument("--ladders", action="store_true")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    with wb.use("gpu" if options.record else "cpu"):
        if options.ladders:
            judge_ladders()
        for each in [] if options.ladders else options.sets:
            record(each) if options.record else judge(each, options.gpu, options.verbose)
