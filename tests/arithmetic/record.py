"""Records what a GPU computes for each arithmetic form.

python tests/arithmetic/list_forms.py > forms.txt    # needs the workbench
python tests/arithmetic/record.py forms.txt          # needs only CuPy, ptxas and an sm_90 GPU
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import recording
from samples import input_planes, sample_count
from statements import HEADER, Statement, plane_count

BATCH = 50
BLOCK = 128


def assemble(statements):
    """A cubin with the kernels k0, k1 and so on."""
    kernels = [statement.kernel(f"k{number}", sample_count(statement)) for number, statement in enumerate(statements)]
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "forms.ptx"), Path(folder, "forms.cubin")
        source.write_text(HEADER + "".join(kernels))
        subprocess.run(["ptxas", "-arch=sm_90", source, "-o", cubin], check=True)
        return cubin.read_bytes()


def run(statements):
    """The GPU's name, and uint32[plane][sample] for each statement."""
    import cupy

    device = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    cupy.cuda.Device().synchronize()  # makes the context that loading needs
    batches = [statements[start : start + BATCH] for start in range(0, len(statements), BATCH)]
    results = {}
    with ThreadPoolExecutor() as pool:
        for batch, cubin in zip(batches, pool.map(assemble, batches)):
            module = cupy.cuda.function.Module()
            module.load(cubin)
            for number, statement in enumerate(batch):
                count = sample_count(statement)
                inputs = cupy.asarray(input_planes(statement))
                outputs = cupy.zeros((sum(map(plane_count, statement.outputs)), count), cupy.uint32)
                module.get_function(f"k{number}")((count // BLOCK,), (BLOCK,), (inputs, outputs))
                results[statement] = outputs.get()
    return device, results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("forms", type=Path)
    parser.add_argument("--output", default=recording.PATH)
    parser.add_argument("--keep", type=int, default=recording.KEPT, help="results kept for each form")
    options = parser.parse_args()
    listed = [Statement(line) for line in options.forms.read_text().splitlines()]
    recording.save(options.output, *run(listed), options.keep)
