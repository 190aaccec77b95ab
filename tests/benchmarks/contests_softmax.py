"""The charts of the softmax notebook. The targets are for its finished `softmax`."""

import math

import launchers
from contests import COPY, NOTEBOOKS, Contest, Target, normal


def expected(y, x, axis):
    import cupy

    exponentials = cupy.exp(x.astype("float64"))
    return exponentials / exponentials.sum(axis, keepdims=True)


def contest(notebook, shape, axis, steps, share_of_copy=None):
    return Contest(
        f"softmax, {' x '.join(map(str, shape))}, axis {axis}",
        inputs=lambda: (normal(*shape), 3 * normal(*shape), axis),
        expected=expected,
        kernels={**steps, "softmax": notebook.softmax},
        torch_libraries={"torch.softmax": lambda y, x, axis: x.softmax(axis)},
        targets=[Target("softmax", "torch.softmax", 0.95)]
        + ([Target("softmax", COPY, share_of_copy)] if share_of_copy else []),
        bytes=8 * math.prod(shape),
        rtol=1e-4,  # one thread that adds 8,192 floats in turn loses this much
    )


def contests():
    notebook = launchers.load(NOTEBOOKS / "02_softmax.ipynb")
    wide = {"online, 16-byte loads": notebook.wide}
    rows = {"a thread per row": notebook.by_thread, "a block per row": notebook.by_block, "online": notebook.online}
    columns = {"a thread per column": notebook.by_thread, "32 threads per column": notebook.strided}
    columns["held by a cluster"] = notebook.strip_by_cluster
    yield contest(notebook, (8192, 8192), 1, rows | wide, share_of_copy=0.8)
    yield contest(notebook, (512, 131072), 1, wide | {"held by a cluster": notebook.row_by_cluster}, share_of_copy=0.8)
    yield contest(notebook, (524288, 128), 1, wide | {"in registers": notebook.in_registers})
    yield contest(notebook, (8192, 8192), 0, columns, share_of_copy=0.75)
    yield contest(notebook, (64, 1024, 1024), 1, columns, share_of_copy=0.75)
