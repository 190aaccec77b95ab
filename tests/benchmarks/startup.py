"""How long a user waits: for the extension, for a first result, and after an edit.

    python tests/benchmarks/startup.py

Each figure is the median wall time of several runs, in new processes with a cache of their own.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

SAXPY = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i] + EDIT;
}
"""
LAUNCH = "x, y = np.ones((2, 250), np.float32)\nsaxpy[4, 64](2.0, x, y, 250)"
COLD_RUNS, WARM_RUNS, EDITS = 3, 5, 25


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def bare_compile(source):
    """NVRTC alone, with no headers and no options but the architecture, to PTX and a cubin."""
    from workbench.compiler import nvrtc

    nvrtc._compile(nvrtc.Request("saxpy.cu", source, (), {}), ["-arch=sm_90"])


def session(started, edits, with_bare):
    """A notebook's first cells, run by the new process. The last line that it prints holds the timings."""
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()

    def run(cell):
        shell.run_cell(cell).raise_error()

    def edit_and_launch(number):
        run("%%cuda" + SAXPY.replace("EDIT", str(number)))
        run(LAUNCH)
        assert shell.user_ns["y"][-1] == 3 + number

    timings = {"load": seconds(run, "%load_ext workbench")}
    run("import numpy as np")
    edit_and_launch(0)
    timings["result"] = time.time() - started
    run("%trace saxpy[4, 64](2.0, x, y, 250)")
    timings["picture"] = time.time() - started
    timings["edit"], timings["bare"] = [], []
    for number in range(1, edits + 1):  # in turns, so that a busy machine slows both
        timings["edit"].append(seconds(edit_and_launch, number))
        if with_bare:
            timings["bare"].append(seconds(bare_compile, SAXPY.replace("EDIT", str(number))))
    import psutil  # here, so that it is no part of the timings

    psutil.wait_procs(psutil.Process().children())  # the core's optimiser would slow the next measurement
    timings["optimised"] = time.time() - started
    print(json.dumps(timings))


def new_process(cache, edits=0, checkout=None):
    folders = dict.fromkeys(["WORKBENCH_CACHE", "MPLCONFIGDIR", "IPYTHONDIR"], cache)
    environment = os.environ | folders | {"CUDA_CACHE_DISABLE": "1"}  # or else NVRTC keeps results beside a GPU
    environment |= {"PYTHONPATH": str(checkout)} if checkout else {}
    command = [sys.executable, __file__, str(time.time()), str(edits), "" if checkout else "bare"]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])


def main():
    with tempfile.TemporaryDirectory() as folder:
        caches = [tempfile.mkdtemp(dir=folder) for _ in range(COLD_RUNS)]
        cold = [new_process(cache) for cache in caches]
        warm = [new_process(caches[0]) for _ in range(WARM_RUNS)]
        edited = new_process(caches[0], EDITS)
    rows = [
        ("%load_ext workbench", cold + warm, "load", "(target 0.5 s)"),
        ("new process to first result, warm caches", warm, "result", "(target 3 s)"),
        ("new process to first result, empty caches", cold, "result", "(target 15 s)"),
        ("new process to first picture, warm caches", warm, "picture", ""),
        ("new process to first picture, empty caches", cold, "picture", ""),
        ("new process to optimised core, empty caches", cold, "optimised", ""),
    ]
    for label, runs, name, target in rows:
        print(f"{label:44}{statistics.median(run[name] for run in runs):6.2f} s {target}")
    edit, bare = statistics.median(edited["edit"]), statistics.median(edited["bare"])
    print(f"{'edited saxpy cell to its result':44}{edit * 1e3:6.1f} ms,", end=" ")
    print(f"{edit / bare:.1f}x a bare NVRTC compile of {bare * 1e3:.1f} ms (target 4x)")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        session(float(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    else:
        main()
