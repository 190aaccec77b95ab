"""Single warp requests of every width, and a recorder of what Nsight Compute counts for them.

On a machine with a GPU and ncu:  python tests/simulator/request_patterns.py OUTPUT.json
"""

import csv
import json
import subprocess
import sys

import numpy as np

import workbench as wb

SOURCE = """
struct Pattern { int index[32]; };  // negative: the lane sits out

template <class T> __global__ void request(const T* x, T* y, Pattern first, Pattern second) {
    __shared__ T tile[256];
    int i = first.index[threadIdx.x], j = second.index[threadIdx.x];
    if (i >= 0) tile[i] = x[i];
    __syncthreads();
    if (j >= 0) y[j] = tile[j];
}
"""
TYPES = {"short": 2, "int": 4, "int2": 8, "int4": 16}
METRICS = {
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}


def patterns():
    lane, rng = np.arange(32), np.random.default_rng(0)
    yield from {f"stride {stride}": lane * stride for stride in (0, 1, 2, 3, 4, 8)}.items()
    yield from {f"runs of {run}": lane // run for run in (2, 4, 8, 16)}.items()
    yield from {f"period {period}": lane % period for period in (2, 4, 8, 16)}.items()
    yield from {f"first {count}": np.where(lane < count, lane, -1) for count in (1, 8, 16, 20)}.items()
    yield from {f"every {step}": np.where(lane % step, -1, lane // step) for step in (2, 4, 8, 16)}.items()
    yield "offset", lane + 1
    yield "pairs two apart", lane // 4 * 2 + lane % 2
    yield "pairs in conflict", lane // 2 * 16
    yield "pairs in one half", np.where(lane < 16, lane // 2, lane)
    yield "pairs of both kinds", np.where(lane < 16, lane // 2, lane // 4 * 2 + lane % 2)
    yield "halves in conflict", lane // 16 * 32
    yield "two lanes in conflict", np.where(lane % 16, -1, lane * 2)
    for number in range(3):
        yield f"random {number}", rng.integers(0, 256, 32)
        yield f"random and sparse {number}", np.where(rng.random(32) < 0.4, rng.integers(0, 64, 32), -1)


def launches():
    module = wb.compile(SOURCE)
    for type_name, size in TYPES.items():
        for name, index in patterns():
            x, y = np.zeros((2, 256 * size // min(size, 4)), f"i{min(size, 4)}")
            pattern = {"index": index.tolist()}
            yield f"{type_name}, {name}", module.request.specialize(type_name)[1, 32], (x, y, pattern, pattern)


def record(path):
    command = ["ncu", "--csv", "--page", "raw", "-k", "request", "--metrics", ",".join(METRICS.values())]
    output = subprocess.run([*command, sys.executable, __file__], capture_output=True, text=True, check=True).stdout
    _units, *rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    counts = {
        name: [int(float(row[metric])) for metric in METRICS.values()]
        for (name, _, _), row in zip(launches(), rows, strict=True)
    }
    with open(path, "w") as file:
        file.write(json.dumps(counts).replace("], ", "],\n ") + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        record(sys.argv[1])
    else:
        wb.use(backend="gpu", check=False)
        for _, launch, arguments in launches():
            launch(*arguments)
