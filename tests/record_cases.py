"""Records NAME.npz for new cases. Needs a Hopper GPU.

    python tests/record_cases.py tests/cases/conformance/NAME.py ...

A recording is written only if two runs agree, and match the case's `reference`, if it has one.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import run_cases

import workbench as wb
from workbench.devices.cuda.discovery import attached_gpu


def run(path, case):
    """The case's arrays, before and after a launch."""
    launch, values, arrays = run_cases.prepare(path, case)
    before = {name: array.copy() for name, array in arrays.items()}
    launch(*values)
    return before, arrays


def record(path):
    """Writes the recording, or returns why not."""
    case, target = runpy.run_path(str(path)), path.with_suffix(".npz")
    if path.stem.endswith("_bug") or case.get("HANGS"):
        return "a kernel with a mistake is not run on a GPU"
    if target.exists():
        return f"{target.name} exists; delete it to record anew"
    before, after = run(path, case)
    if name := run_cases.first_difference(case, after, run(path, case)[1]):
        return f"{name} differs between two runs"
    if "reference" in case:
        expected = case["reference"](case["args"](np.random.default_rng(0)))
        expected = {name: np.asarray(each, after[name].dtype) for name, each in expected.items()}
        if name := run_cases.first_difference(case, after, expected):
            return f"{name} differs from the reference"
    changed = {f"after.{name}": array for name, array in after.items() if array.tobytes() != before[name].tobytes()}
    np.savez_compressed(target, **{f"before.{name}": array for name, array in before.items()}, **changed)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    wb.use("gpu")
    if (card := attached_gpu()).arch != "sm_90":  # on another, some cases would fall back to the simulator
        sys.exit(f"Cases are recorded on sm_90, and the {card.name} is {card.arch}.")
    problems = [f"{path}: {problem}" for path in sys.argv[1:] if (problem := record(Path(path)))]
    sys.exit("\n".join(problems) or 0)
