"""The chart of the structs notebook: one set of particles, in two layouts."""

from contests import NOTEBOOKS, Contest, normal

import workbench as wb

N = 2**24


def inputs():
    rows = normal(N, 8)
    return normal(N), rows, rows.T.copy()


def contests():
    module = wb.load(NOTEBOOKS / "06_structs.ipynb")
    of_structs, of_arrays = module.energy_of_structs.over(N, block=256), module.energy_of_arrays.over(N, block=256)
    yield Contest(
        "kinetic energy of 2^24 particles",
        inputs,
        expected=lambda energy, rows, columns: 0.5 * columns[7] * (columns[4:7].astype("float64") ** 2).sum(axis=0),
        kernels={
            "array of structs": lambda energy, rows, columns: of_structs(energy, rows, N),
            "struct of arrays": lambda energy, rows, columns: of_arrays(energy, tuple(columns), N),
        },
        bytes=20 * N,
    )
