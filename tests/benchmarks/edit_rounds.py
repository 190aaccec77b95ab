"""Memory, objects, files and GPU memory over many rounds of editing a cell and launching it.

python tests/benchmarks/edit_rounds.py [ROUNDS]
"""

import contextlib
import gc
import io
import os
import sys
import tempfile

import numpy as np
import psutil
from IPython.core.interactiveshell import InteractiveShell

from workbench.api import settings
from workbench.devices.cuda import discovery


def snapshot():
    gc.collect()
    process = psutil.Process()
    figures = {
        "MB": process.memory_info().rss / 1e6,
        "objects": len(gc.get_objects()),
        "files": len(process.open_files()),
    }
    if settings.active_gpu():
        free, total = discovery.cuda().runtime.memGetInfo()
        figures["GPU MB"] = (total - free) / 1e6
    return "  ".join(f"{value:,.0f} {name}" for name, value in figures.items())


def main(rounds):
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "workbench")
    x = np.zeros(64, np.float32)
    for number in range(1, rounds + 1):
        with contextlib.redirect_stdout(io.StringIO()):
            shell.run_cell_magic("cuda", "", f"__global__ void fill(float* x) {{ x[threadIdx.x] = {number}; }}")
            shell.user_ns["fill"][1, 64](x)
        assert x[-1] == number
        if number % max(rounds // 5, 1) == 0:
            print(f"after {number:>5} rounds: {snapshot()}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WORKBENCH_CACHE"] = cache
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
