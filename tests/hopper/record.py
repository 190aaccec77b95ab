"""Records what a Hopper GPU does with every probe, and which tensor maps its driver accepts.

    python tests/hopper/record.py tests/hopper/recorded.npz

It launches through plain CuPy. A probe that faults is recorded as the error's name, and ends its worker process.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from probes import DTYPES, FAMILIES, HEADER, dense_map, random_tensor_maps, save_recording

from workbench.devices.cuda.tensor_map_driver import encode_tiled
from workbench.errors import ArgumentError

PROBES = {probe.name: probe for family in FAMILIES.values() for probe in family}
WORKERS = 8


def changed_bits(probe):
    import cupy

    before = probe.buffers()
    arguments = buffers = [cupy.asarray(buffer) for buffer in before]
    if probe.tensor:
        encoded = encode_tiled(buffers[2].data.ptr, dense_map(np.dtype(DTYPES[probe.memory[1]]), *probe.tensor))
        arguments = [*buffers, np.frombuffer(encoded, "V128")]
    module = cupy.cuda.function.Module()
    module.load((HEADER + probe.ptx()).encode())
    module.get_function(probe.entry)((1,), (probe.threads,), tuple(arguments))
    return np.concatenate([old ^ new.get() for old, new in zip(before, buffers)])


def record_until_fault(names):
    results = {}
    for name in names:
        try:
            results[name] = changed_bits(PROBES[name])
        except Exception as error:
            results[name] = str(error).partition(":")[0]
            print(f"{name}: {error}")
            break
    return results


def driver_verdicts():
    import cupy

    array, verdicts = cupy.zeros(1024), []
    for dtype, shape, offset, box, swizzle in random_tensor_maps():
        try:
            verdicts.append(bool(encode_tiled(array.data.ptr + offset, dense_map(dtype, shape, box, swizzle))))
        except ArgumentError:
            verdicts.append(False)
    return np.array(verdicts)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def record(names):
    results = {}
    while len(results) < len(names):
        results |= in_new_process(record_until_fault, names[len(results) :])
    return results


def main(path):
    names, results = list(PROBES), {}
    with ThreadPoolExecutor(WORKERS) as threads:
        for part in threads.map(record, [names[start::WORKERS] for start in range(WORKERS)]):
            results |= part
    save_recording(path, results, in_new_process(driver_verdicts))


if __name__ == "__main__":
    main(sys.argv[1])
