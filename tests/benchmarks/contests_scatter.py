"""The charts of the scatter-add notebook. Its finished `scatter_add` uses warp aggregation for 2^20 bins."""

import launchers
from contests import NOTEBOOKS, Contest, Target, normal

VALUES = 2**26


def inputs(bins, ordered):
    """Whole numbers add up exactly in any order, so that even one lost value shows."""
    import cupy

    index = cupy.random.default_rng().integers(0, bins, VALUES, dtype="int32")
    return cupy.rint(8 * normal(VALUES)), cupy.sort(index) if ordered else index, cupy.rint(8 * normal(bins))


def expected(a, index, out):
    import cupy

    return out + cupy.bincount(index, weights=a, minlength=len(out))


def contest(title, bins, kernels, finished, speed_up, ordered=False):
    return Contest(
        f"scatter-add, {title}",
        inputs=lambda: inputs(bins, ordered),
        expected=expected,
        kernels=kernels,
        torch_libraries={"index_add_": lambda a, index, out: out.index_add_(0, index, a)},
        targets=[Target(finished, "index_add_", speed_up)],
        bytes=8 * VALUES,
        output=2,
        accumulates=True,
        rtol=0,
    )


def contests():
    notebook = launchers.load(NOTEBOOKS / "03_scatter_add.ipynb")
    few = {"atomic": notebook.atomic, "private bins": notebook.private, "private bins, tuned": notebook.scatter_add}
    many = {"atomic": notebook.atomic, "warp aggregation": notebook.scatter_add}
    ordered = many | {"reproducible": notebook.presorted}
    yield contest("128 bins", 128, few, "private bins, tuned", 30)
    yield contest("2^20 sorted bins", 2**20, ordered, "warp aggregation", 3, ordered=True)
    yield contest("2^20 random bins", 2**20, many, "warp aggregation", 0.95)
