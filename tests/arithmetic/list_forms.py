"""Prints a statement for each form in the simulator's table, for record.py to run on a GPU."""

import itertools

from samples import Generator
from statements import Statement

from workbench.simulator.arithmetic.table import ROWS

ATOMIC_ONLY = ("inc", "dec", "cas")  # not instructions to ptxas
TRUTH_TABLES = (0x00, 0x01, 0x1B, 0x40, 0x80, 0x96, 0xCA, 0xE8, 0xFE, 0xFF)


def all_statements():
    """Every form, but for the millions of video selectors, which are drawn at random for each opcode."""
    found = {}
    for row in itertools.chain.from_iterable(rows for name, rows in ROWS.items() if name not in ATOMIC_ONLY):
        selectors = [slot for slot in row.slots if slot.choices[0].startswith("@")]
        plain = [slot for slot in row.slots if slot not in selectors]
        for words in itertools.product(*(slot.choices + (None,) * slot.is_optional for slot in plain)):
            filled = {slot.name: word for slot, word in zip(plain, words) if word}
            generator = Generator(" ".join([row.name, *filled.values(), *(slot.name for slot in selectors)]))
            for slot in selectors:
                if not slot.is_optional or generator.below(2):
                    filled[slot.name] = generator.choice(slot.choices)
            opcode = ".".join([row.name, *filled.values()])
            text = f"{opcode} {row.operand_types(filled)}"
            texts = [text.replace("u8", str(table)) for table in TRUTH_TABLES] if row.name == "lop3" else [text]
            found |= dict.fromkeys(texts)
    return [Statement(text) for text in found]


if __name__ == "__main__":
    print("\n".join(all_statements()))
