"""Run the ```python and ```cuda blocks of a Markdown page as the cells of one notebook.

    python tests/docs/run_page.py docs/api.md

A block that is meant to fail says so in a comment: `# raises wb.KernelError`.
"""

import re
import sys
import textwrap
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
MEANT_TO_RAISE = re.compile(r"(?:#|//) raises (?:wb\.)?(\w+)")


def examples(text):
    """The line and the code of each block that runs."""
    blocks = (block for block in FENCE.finditer(text) if block[2] in ("python", "cuda"))
    return [(text.count("\n", 0, block.start()) + 1, textwrap.dedent(block[3])) for block in blocks]


class Shell(InteractiveShell):
    """Notes the exceptions that it shows, since one from drawing a picture does not fail the cell."""

    shown = []

    def showtraceback(self, exc_tuple=None, *args, **kwargs):
        self.shown.append(exc_tuple[1] if exc_tuple else sys.exception())
        super().showtraceback(exc_tuple, *args, **kwargs)


def run(page):
    shell = Shell.instance(colors="nocolor")
    for line, code in examples(page.read_text(encoding="utf-8")):
        shell.shown.clear()
        result = shell.run_cell(code)
        errors = {result.error_before_exec, result.error_in_exec, *shell.shown} - {None}
        raised, meant = {type(error).__name__ for error in errors}, set(MEANT_TO_RAISE.findall(code))
        if raised != meant:
            said = f", but says that it raises {', '.join(meant)}" if meant else ""
            sys.exit(f"{page}:{line}: the example raised {', '.join(raised) or 'nothing'}{said}")


if __name__ == "__main__":
    run(Path(sys.argv[1]))
