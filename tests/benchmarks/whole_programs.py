"""How long a whole program takes in the simulator: after an edit, unchanged, and for each tiny launch.

python tests/benchmarks/whole_programs.py
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import workbench as wb
from workbench.programs.building import toolkit

VECTOR_ADD = (Path(__file__).parents[1] / "programs/correct/vector_add.cu").read_text()
LOOP = """
#include <cstdlib>
__global__ void step(float* x, const float* dx, int i) { x[threadIdx.x] += i * dx[threadIdx.x]; }
int main(int, char** argv) {
    float *x, *dx;
    cudaMalloc(&x, 128), cudaMalloc(&dx, 128), cudaMemset(x, 0, 128), cudaMemset(dx, 0, 128);
    for (int i = 0; i < atoi(argv[1]); i++) step<<<1, 32>>>(x, dx, i);
    return cudaDeviceSynchronize();
}
"""
ROUNDS, LAUNCHES = 5, 2000


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def run(source, *args):
    result = wb.run(source, args, quiet=True)
    assert result.returncode == 0 and not result.findings


def plain_build(source):
    tools = toolkit.find()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "add.cu").write_text(source)
        subprocess.run([tools.nvcc, "add.cu", f"-L{tools.headers.parent}/lib"], cwd=folder, check=True)


def main():
    wb.use(backend="cpu")
    run(LOOP, 1)
    rounds = []
    for _ in range(ROUNDS):  # in turns, so that a busy machine slows both
        source = VECTOR_ADD.replace("a[i] + b[i]", f"a[i] + b[i] + {time.time() % 1}f")
        launch = (seconds(run, LOOP, LAUNCHES + 1) - seconds(run, LOOP, 1)) / LAUNCHES
        rounds.append((seconds(plain_build, source), seconds(run, source), seconds(run, source), launch))
    plain, edited, unchanged, launch = map(statistics.median, zip(*rounds))
    print(f"{'edited vector add to its output':36}{edited:6.2f} s,", end=" ")
    print(f"{edited / plain:.2f}x a plain nvcc build of {plain:.2f} s (target 1.5x)")
    print(f"{'unchanged':36}{unchanged:6.2f} s (target 1 s)")
    print(f"{'each launch in a loop':36}{launch * 1e3:6.2f} ms (target 1 ms)")


if __name__ == "__main__":
    main()
