"""Check the tutorials' kernels at full size, time them beside the libraries, and judge them against their targets.

    python tests/benchmarks/tutorials.py [matmul softmax ...] [--record notebooks/recorded.json]

Needs a GPU, and PyTorch for some baselines. The targets are set for an H100 or H200. Each contests_NAME.py loads one
notebook's kernels and describes its charts. The exit status is 1 if a kernel is wrong or a target is not shown to hold.
"""

import argparse
import dataclasses
import importlib
import json
import os
import sys
from pathlib import Path

from contests import COPY

import workbench as wb

SUBJECTS = sorted(path.stem.removeprefix("contests_") for path in Path(__file__).parent.glob("contests_*.py"))


def cuda_torch():
    """PyTorch, if it is installed and can use the GPU."""
    try:
        import torch
    except ImportError:
        return None
    torch.backends.cuda.matmul.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def wrong_kernels(contest, inputs):
    """Runs each kernel once, and gives the number of wrong elements for each that has any."""
    import cupy

    output = inputs[contest.output]
    first_values = output.copy()
    expected = contest.expected(*inputs).copy()
    wrong = {}
    for label, kernel in contest.kernels.items():
        if not contest.accumulates:
            output.fill(cupy.nan)
        kernel(*inputs)
        close = cupy.isclose(output.astype(expected.dtype), expected, rtol=contest.rtol, atol=contest.atol)
        if count := int(cupy.count_nonzero(~close)):
            wrong[label] = count
        output[...] = first_values
    return wrong


def measure(contest, inputs):
    """The timings of the libraries and the kernels, by label."""
    entries = [(label, function, inputs) for label, function in {**contest.libraries, **contest.kernels}.items()]
    if contest.torch_libraries and (torch := cuda_torch()):
        tensors = [torch.from_dlpack(array) if hasattr(array, "__dlpack__") else array for array in inputs]
        entries[:0] = [(label, function, tensors) for label, function in contest.torch_libraries.items()]
    return {
        label: wb.time(function, *args, bytes=contest.bytes, flops=contest.flops, label=label)
        for label, function, args in entries
    }


def describe(timing):
    rate = f"{timing.tflops:8.2f} TFLOP/s" if timing.flops else f"{timing.gbps:8.0f} GB/s"
    return f"{timing.label:32} {timing.median_ms:9.4f} ms ± {timing.spread_ms:.4f} {rate}"


def judge(target, timings):
    """Whether the target holds, and a line that says so."""
    kernel = timings[target.label]
    if target.against == COPY:
        ratio = kernel.gbps / kernel.peak_gbps
    elif target.against in timings:
        ratio = timings[target.against].median_ms / kernel.median_ms
    else:
        return False, f"UNKNOWN  {target.label} against {target.against}, which needs PyTorch with CUDA"
    met = ratio >= target.ratio
    return met, f"{'met' if met else 'MISSED':8} {target.label}: {ratio:.3f}x {target.against}, target {target.ratio}x"


def record(path, title, timings):
    """Replaces one section of the recorded results and keeps the others."""
    sections = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    sections[title] = [dataclasses.asdict(timing) for timing in timings.values()]
    path.write_text(json.dumps(sections, indent=1, sort_keys=True) + "\n", encoding="utf-8")


def run(contest, record_path):
    """Checks, times and judges one contest. A wrong kernel stops it before anything is timed or recorded."""
    inputs = contest.inputs()
    if wrong := wrong_kernels(contest, inputs):
        print(f"\n{contest.title}")
        for label, count in wrong.items():
            print(f"  WRONG    {label}: {count:,} elements")
        return False
    timings = measure(contest, inputs)
    verdicts = [judge(target, timings) for target in contest.targets]
    print(f"\n{contest.title}, on {next(iter(timings.values())).device}")
    for line in [*map(describe, timings.values()), *(line for _, line in verdicts)]:
        print(f"  {line}")
    if record_path:
        record(record_path, contest.title, timings)
    return all(met for met, _ in verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subjects", nargs="*", help=f"any of {', '.join(SUBJECTS)}; all by default")
    parser.add_argument("--record", type=Path, metavar="PATH", help="merge the timings into this JSON file")
    options = parser.parse_args()
    if unknown := set(options.subjects) - set(SUBJECTS):
        parser.error(f"no such subject: {', '.join(sorted(unknown))}. Choose from {', '.join(SUBJECTS)}.")
    os.environ["CUPY_TF32"] = "0"
    try:
        wb.use("gpu")
    except wb.WorkbenchError as error:
        sys.exit(f"This benchmark needs a GPU. {error}")
    results = [
        run(contest, options.record)
        for subject in options.subjects or SUBJECTS
        for contest in importlib.import_module(f"contests_{subject}").contests()
    ]
    print(f"\n{sum(results)} of {len(results)} contests are right and meet their targets.")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
