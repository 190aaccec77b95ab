"""Break each correct case in one place at a time: delete a barrier or fence, or make an atomic plain."""

import re
import runpy
from pathlib import Path

import pytest
import run_cases

CASES = Path(__file__).parents[1] / "cases"
BARRIER = re.compile(r"(?:__sync(?:threads|warp)|__threadfence|block\.sync|named_(?:sync|arrive)<\w+>)\([^;()]*\)(?=;)")
ATOMIC = re.compile(r"\batomic(?=[A-Z]\w+\()")
LIBRARY = re.compile(r"#include <(cute/|cub/|cuda/|cooperative_groups)")  # each takes seconds to compile
UPDATES = {
    "Add": "old + v", "Sub": "old - v", "Min": "v < old ? v : old", "Max": "v > old ? v : old", "And": "old & v",
    "Or": "old | v", "Xor": "old ^ v", "Exch": "v",
    "Inc": "old >= v ? 0 : old + 1", "Dec": "old && old <= v ? old - 1 : v",
}  # fmt: skip
# The asm keeps the compiler from dropping or merging the accesses.
PLAIN = "".join(
    f"template <class T, class V> __device__ T plain{name}(T* p, V v) "
    f'{{ T old = *p; asm volatile("" ::: "memory"); *p = {update}; return old; }} '
    for name, update in UPDATES.items()
)
PLAIN += "template <class T, class C, class V> __device__ T plainCAS(T* p, C c, V v) "
PLAIN += '{ asm volatile("" ::: "memory"); T old = *p; if (old == c) *p = v; return old; } '

HARMLESS = {
    "cross_entropy_fused_gradient:13": "each instantiation of the template has a scratch array of its own, used once",
    "reduce_last_block_ticket:12": "the kernel has another barrier before it uses the array again",
    "reduce_last_block_ticket:27": "the partial sums are volatile, so they are read past the cache with no fence",
    "spin_lock_across_warps:3": "the totals are volatile, so they are read past the cache with no fence",
    "mma_f16_ldmatrix:18": "the block is one warp, and ldmatrix.sync waits for all of its lanes",
    "named_barriers:37": "it is the kernel's last statement",
    "wgmma_tma_swizzle_128:88": "every lane has waited for the copy itself, and wgmma gathers the lanes",
}


def mutants():
    for path in sorted(CASES.glob("*/*.cu")):
        source = path.read_text()
        for pattern, replacement in () if path.stem.endswith("_bug") else ((BARRIER, "(void)0"), (ATOMIC, "plain")):
            for number, match in enumerate(pattern.finditer(source)):
                marks = [pytest.mark.slow] if number or LIBRARY.search(source) else []
                start = source.rfind("\n", 0, match.start()) + 1
                if "//" not in source[start : match.start()]:
                    line = source.count("\n", 0, start) + 1
                    mutated = source[: match.start()] + replacement + source[match.end() :]
                    prefix = PLAIN + "\n#line 1\n" if pattern is ATOMIC else ""
                    yield pytest.param(path, prefix + mutated, id=f"{path.stem}:{line}", marks=marks)


@pytest.mark.parametrize("path, source", list(mutants()))
def test_a_mutant_is_reported_unless_it_is_harmless(path, source, request, tmp_path):
    copy = tmp_path / path.name
    copy.write_text(source)
    launch, values, _ = run_cases.prepare(copy, runpy.run_path(str(path.with_suffix(".py"))))
    findings = launch.trace(*values).findings
    if request.node.callspec.id in HARMLESS:
        assert findings == []
    else:
        assert findings and findings[0].kind in ("race", "deadlock")
