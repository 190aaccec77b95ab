"""Random kernels of branches, loops and assignments, stepped and compared with the same statements run in Python."""

import random
from collections import defaultdict

import numpy as np
import pytest

import workbench as wb

THREADS = 8
TYPES = {"a": "int", "b": "int", "c": "short", "d": "long long", "f": "bool", "g": "bool"}
NUMBERS, FLAGS = "abcd", "fg"


def statements(rng, depth, in_loop):
    """Pairs of a line of CUDA and its Python, the latter indented."""
    for _ in range(rng.randint(1, 3) if depth else 8):
        (x, y, z), (p, q) = rng.sample(NUMBERS, 3), rng.sample(FLAGS, 2)
        test = rng.choice([f"{y} % 3 == 0", f"{y} < {z}", q])
        kind = rng.choice(["number", "number", "flag", "guarded", *["if", "loop"] * (depth < 3), *["leave"] * in_loop])
        if kind == "number":
            value = rng.choice([y, "7", f"({y} + {z} + 1) % 50", f"{y} * 3 % 17", f"{p} + {y} % 9"])
            yield f"{x} = {value};", f"{x} = {value}"
        elif kind == "flag":
            both = (f"{y} > 3 && {q}", f"{y} > 3 and {q}")
            cuda, python = rng.choice([(test, test), (f"!{q}", f"not {q}"), ("true", "True"), (y, y), (q, q), both])
            yield f"{p} = {cuda};", f"{p} = bool({python})"
        elif kind == "guarded":
            yield f"if ({test}) {x} = {z};", f"{x} = {z} if {test} else {x}"
        else:
            counter = f"i{depth}"
            loop = f"for (int {counter} = 0; {counter} < t % 3 + 1; {counter}++) {{", "for _ in range(t % 3 + 1):"
            yield loop if kind == "loop" else (f"if ({test}) {{", f"if {test}:")
            word = rng.choice(["break", "continue"])
            body = [(f"{word};", word)] if kind == "leave" else statements(rng, depth + 1, in_loop or kind == "loop")
            yield from ((cuda, f" {python}") for cuda, python in body)
            if kind == "if" and rng.random() < 0.5:
                yield "} else {", "else:"
                yield from ((cuda, f" {python}") for cuda, python in statements(rng, depth + 1, in_loop))
            yield "}", ""


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))])
def test_every_variable_after_every_assignment(seed):
    start = [(f"{TYPES[x]} {x} = t * {n} % 5;", f"{x} = t * {n} % 5") for n, x in enumerate(NUMBERS, 1)]
    start += [("bool f = t & 1;", "f = bool(t & 1)"), ("bool g = false;", "g = False")]
    lines = [*start, *statements(random.Random(seed), 0, False)]
    cuda = "\n".join(text for text, _ in lines)
    source = f"__global__ void k(int* y) {{ int t = threadIdx.x;\n{cuda}\ny[t] = a + b + c + d + f + g; }}"
    watched = [number for number, (_, text) in enumerate(lines, 2) if " = " in text and number > len(start)]
    python = "\n".join(text + f"; see({n}, t, locals())" * (n in watched) for n, (_, text) in enumerate(lines, 2))
    seen = defaultdict(lambda: [[] for _ in range(THREADS)])

    def see(line, thread, variables):
        seen[line][thread].append({name: variables[name] for name in TYPES})

    for thread in range(THREADS):
        exec(python, {"see": see}, {"t": thread})
    steps = wb.compile(source).k[1, THREADS].trace(np.zeros(THREADS, np.int32)).steps()
    for line, visits in seen.items():
        for name in TYPES:
            stepped = [column.compressed().tolist() for column in steps.values(name, line).T]
            assert stepped == [[each[name] for each in own] for own in visits], f"{name}, line {line} of\n{source}"
