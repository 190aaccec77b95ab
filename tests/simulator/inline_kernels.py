"""Short ways to run a kernel `k` that is written inside a test."""

import warnings

import numpy as np

import workbench as wb


def ints(*shape):
    return np.zeros(shape, np.int32)


def kernel(source):
    return wb.compile(source, arch="sm_90").k


def trace(source, grid, block, *args, shared=0):
    return kernel(source)[grid, block, shared].trace(*args)


def findings_of(launch, *args):
    """What a plain launch warns of. Unlike a trace, it takes the simulator's quick paths."""
    with wb.use(backend="cpu"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", wb.KernelWarning)
        launch(*args)
    return [finding for warning in caught for finding in warning.message.findings]


def marked_lines(source):
    """The lines that end in `// here`."""
    return {number for number, line in enumerate(source.split("\n"), 1) if line.endswith("// here")}
