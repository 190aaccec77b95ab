"""Native code means what it means in CPython, or is refused. Under AddressSanitizer its accesses are checked."""

import ctypes
import importlib.util
import itertools
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from workbench.simulator import jit
from workbench.simulator.native.language import as_dtype, size_of
from workbench.simulator.native.translate import translate

HEAD = """
from typing import cast
from workbench.simulator.native import *
LIMIT, HALF, lower = 5, 0.5, 1

class Pair(Struct):
    first: int
    second: int

class Outer(Struct):
    second: int
    pair: Embedded[Pair]
    last: int

def count(cells: Array[int], value: int = 0) -> int:
    cells[0] = cells[0] * 3 + value + 1
    return value & 3
"""
AGREED = [
    "return a // b if b else 0", "return a % b if b else 0", "return a // 2", "return a % 8", "return a // -4",
    "return a % 3", "return a or b", "return a and b", "return a and b or LIMIT", "return not a", "return -a ^ ~b",
    "return a << (b & 127)", "return a >> (b & 127)", "return min(a, b) - max(a, 2)", "return a < b <= LIMIT",
    "return a < b < count(cells, 1)", "return a < count(cells, b) < 3", "return count(cells, a) or count(cells, b)",
    "cells[count(cells, a)] += count(cells, b)", "cells[count(cells, a)] = count(cells, b)",
    "a, b = c, d = b, a\nreturn a - b + 3 * c", "a = cells[a & 3] = b & 3",
    "for i in range(a & 7, b & 15):\n if i == 3: continue\n if i == 9: break\n b += i\n i = 20\n count(cells, b)",
    "while 0 < a < 99:\n a -= 2\n if a == 3: return b\nreturn a",
    "if a:\n c = 1\nelif b:\n return 7\nelse:\n c = 2\nreturn c",
]  # fmt: skip
REFUSED = [
    "for i in range(0, 10, 2): a += i", "for i in range(a): b += 1\nelse: b = 0", "while a: a -= 1\nelse: b = 0",
    "for i in lanes(a, b): a += i", "for i in (1, 2): a += i", "return a / 2", "return a ** 2", "return a * 1.5",
    "return HALF", "return '7'", "return None", "return 18446744073709551616", "return lower", "return a is b",
    "return a in cells", "return abs(a)", "return min(a, b, 3)", "return max(a, b, key=abs)", "return count(cells)",
    "return count(cells, value=a)", "return cells[0:2]", "a, b = b, a, 1", "c = a, b", "assert a", "c: int = 3",
    "if a: c = 1\nreturn c", "for i in range(a): b += 1\nreturn i", "a = LIMIT\nLIMIT = 2", "min = a\nreturn min(a, b)",
    "def f(a: int) -> int: return 1", "global LIMIT", "p = cast(Pair, a)\np = cast(Outer, a)\nreturn p.second",
    "return (cast(Pair, a) if b else cast(Outer, a)).second", "cast(Outer, a).pair = cast(Pair, b)",
    "cells[-1] = a", "return (1 << 62) * 4 > a", "return (1 << 64) >> 63", "return lower + 1",
]  # fmt: skip
NUMBERS = [0, 1, 2, 3, 7, 63, 64, 70, -1, -2, -7, 2**40 + 5, -(2**62) - 3]


def functions_from(bodies, folder):
    """Each body as a function of `a`, `b` and `cells`, in a module of its own, since its source must be found."""
    head = "\ndef f{}(a: int, b: int, cells: Array[int]) -> int:\n "
    path = folder / f"{folder.name}.py"
    path.write_text(HEAD + "".join(head.format(n) + body.replace("\n", "\n ") for n, body in enumerate(bodies)))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return [getattr(module, f"f{number}") for number in range(len(bodies))]


def compiled(functions, checked=False):
    module = translate(functions, checked)
    addresses = jit.load("test", [str(module)], lambda: module, [function.__name__ for function in functions])
    return [ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(address) for address in addresses.values()]


def random_expression(rng, depth):
    """One whose values stay within 64 bits, for operands below 100."""
    if not depth:
        return rng.choice(["a", "b", "LIMIT", "-3", "4", "count(cells, a)"])
    x, y, z = (random_expression(rng, depth - 1) for _ in range(3))
    binary = f"{x} {rng.choice(['+', '-', '*', '&', '|', '^', 'and', 'or', '==', '!=', '>', '>='])} {y}"
    others = [f"{x} // ({y} or 5)", f"{x} % ({y} or -5)", f"{x} >> ({y} & 7)", f"not {x}", f"-{x}", f"min({x}, {y})"]
    return f"({rng.choice([binary] * 6 + others + [f'{x} if {y} else {z}', f'{x} < {y} <= {z}'])})"


def assert_agreement(bodies, numbers, folder):
    functions = functions_from(bodies, folder)
    for body, function, native in zip(bodies, functions, compiled(functions)):
        for a, b in itertools.product(numbers, repeat=2):
            cells, native_cells = [0] * 4, np.zeros(4, np.int64)
            expected = [ctypes.c_int64(each or 0).value for each in (function(a, b, cells), *cells)]
            assert [native(a, b, native_cells.ctypes.data), *native_cells] == expected, (body, a, b)


def test_operators_and_statements_agree_with_cpython(tmp_path):
    assert_agreement(AGREED, NUMBERS, tmp_path)


def test_random_expressions_agree_with_cpython(tmp_path):
    bodies = [f"return {random_expression(random.Random(seed), 3)}" for seed in range(60)]
    assert_agreement(bodies, [number for number in NUMBERS if abs(number) < 100], tmp_path)


@pytest.mark.parametrize("body", REFUSED)
def test_the_rest_is_refused(body, tmp_path):
    with pytest.raises(SyntaxError, match="f0 is not native code at `"):
        translate(functions_from([body], tmp_path))


def test_an_embedded_record_lies_in_place(tmp_path):
    (function,) = functions_from(["o = cast(Array[Outer], cells)[1]\no.pair.second, o.last = a, b"], tmp_path)
    outer = function.__globals__["Outer"]
    records = np.zeros(2, as_dtype(outer))
    compiled([function])[0](5, 6, records.ctypes.data)
    assert records[1].tolist() == (0, (0, 5), 6) and size_of(outer) == 32


def run_sanitized(*arguments):
    """Python with AddressSanitizer loaded, which makes the simulator build a checked core."""
    ask = ["g++", "-print-file-name=libasan.so"]
    library = shutil.which("g++") and subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
    if not library or not Path(library).is_absolute():
        pytest.skip("needs g++ and its libasan")
    settings = {"LD_PRELOAD": f"{library} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    return subprocess.run([sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True)


def test_a_checked_build_stops_at_an_overrun(tmp_path):
    ended = run_sanitized(__file__, tmp_path)
    assert ended.stdout == "inside\n" and "heap-buffer-overflow" in ended.stderr


@pytest.mark.slow
def test_the_core_stays_in_bounds():
    """Mutated PTX, faults, races and the quick paths, on the checked core."""
    names = ["ptx_text", "faults", "races", "whole_warps", "address_space"]
    ended = run_sanitized("-m", "pytest", "-qxs", *(Path(__file__).with_name(f"test_{name}.py") for name in names))
    assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[:3000]


if __name__ == "__main__":
    (store,) = compiled(functions_from(["cells[a] = b"], Path(sys.argv[1])), checked=True)
    array = np.zeros(1000, np.int64)
    store(999, 1, array.ctypes.data)
    print("inside", flush=True)
    store(1000, 1, array.ctypes.data)
