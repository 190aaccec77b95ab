"""Compares the simulator's table with what ptxas accepts, in both directions. Needs ptxas, but no GPU.

Forms that the table lacks are sought among those one step from a form that it has: with another type, or with a
modifier more, fewer or changed.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from list_forms import all_statements
from simulation import form_of
from statements import HEADER, REGISTERS, Statement

TYPES = "pred b8 b16 b32 b64 b128 s8 s16 s32 s64 u8 u16 u32 u64 s16x2 u16x2 f16 f16x2 bf16 bf16x2 tf32 f32 f64"
TYPES = f"{TYPES} e4m3x2 e5m2x2".split()
MODIFIERS = "rn rz rm rp rna rni rzi approx full ftz sat satfinite relu NaN xorsign abs oob hi lo wide cc clamp wrap"
MODIFIERS = f"{MODIFIERS} shiftamt po eq lt ltu nan v2 v4".split()
ALIKE = re.compile(r"\.(ne|le|gt|ge|ls|hs|equ|neu|leu|gtu|geu|num|or|xor|rmi|rpi)\.|@")  # others stand for these
# ptxas lets these through, but the manual gives them no meaning.
UNDOCUMENTED = re.compile(r"(add|sub|mad)c\.\S*(16|sat)|testp\.f\d|fma\S*\.r[zmp]\S*bf16|vset\S*\.(lo|hi)\b")


def accepted(statements):
    """Those that ptxas has no error for. A deliberate one at the end stops it from generating code."""
    start = f"{HEADER}.entry k() {{ {REGISTERS}\n"
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "forms.ptx")
        source.write_text(start + "\n".join(each.ptx() for each in statements) + "\nend.b32 %b32_0; }")
        errors = subprocess.run(["ptxas", "-arch=sm_90", source], capture_output=True, text=True).stderr
    if "'end'" not in errors:  # it gave up early
        half = len(statements) // 2
        return accepted(statements[:half]) + accepted(statements[half:]) if half else []
    bad = {int(line) - start.count("\n") - 1 for line in re.findall(r"line (\d+); error", errors)}
    return [each for index, each in enumerate(statements) if index not in bad]


def neighbours(statement):
    name, *words = statement.opcode.split(".")
    operands = ", ".join(statement.operands)

    def variant(new_words, new_operands=operands):
        return Statement(f"{'.'.join([name, *new_words])} {new_operands}")

    yield from (variant([added, *words]) for added in MODIFIERS if added not in words)
    yield variant(words, operands.replace(",", "|pred,", 1) if re.match(r"\w+,", operands) else operands)
    for index, word in enumerate(words):
        before, after = words[:index], words[index + 1 :]
        if word not in TYPES:
            yield variant(before + after)
            yield from (variant([*before, other, *after]) for other in MODIFIERS if other not in words)
            continue
        for other in TYPES:
            output, inputs = (re.sub(rf"\b{word}\b", other, side) for side in operands.split(", ", 1))
            yield variant([*before, other, *after], f"{output}, {inputs}")
            if sum(each in TYPES for each in words) > 1:
                yield variant([*before, other, *after], f"{output}, {', '.join(statement.operands[1:])}")
                yield variant([*before, other, *after], f"{statement.operands[0]}, {inputs}")


if __name__ == "__main__":
    ours = all_statements()
    extra = set(ours) - set(accepted(ours))
    nearby = {other for each in ours if not ALIKE.search(each) for other in neighbours(each)}
    unknown = sorted(each for each in nearby if form_of(each) is None and not UNDOCUMENTED.match(each))
    missing = [each for start in range(0, len(unknown), 5000) for each in accepted(unknown[start : start + 5000])]
    for label, found in (("ptxas rejects", sorted(extra)), ("the table lacks", missing)):
        for each in found:
            print(f"{label}: {each}")
    print(f"{len(ours)} forms and {len(unknown)} neighbours: {len(extra)} rejected, {len(missing)} lacking")
    sys.exit(bool(extra or missing))
