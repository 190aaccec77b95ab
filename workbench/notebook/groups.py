"""nvcc4jupyter's groups: cells that are saved as files, and built together into one program."""

import re
import shutil
import tempfile
from pathlib import Path

from ..api import flags
from ..api.build import keep_header, kept_headers
from ..compiler.options import flag_words
from ..errors import ArgumentError
from ..programs.run import Run
from .programs import run_program

SHARED = "shared"  # the group whose files belong to every other
_EXAMPLES = {
    "save": '%%cuda_group_save -n "main.cu" -g "example"',
    "run": '%cuda_group_run -g "example"',
    "delete": '%cuda_group_delete -g "example"',
}


class Groups:
    def __init__(self) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="workbench-groups-")
        self._root = Path(self._temporary.name)

    def save(self, line: str, body: str) -> None:
        words = flag_words(line)
        group, name = _take(words, "save", "-g", "--group"), _take(words, "save", "-n", "--name")
        if words or not name.endswith((".cu", ".h", ".cuh", ".hpp")):
            raise ArgumentError(f"Give a group, and a name that ends in .cu or .h. For example: {_EXAMPLES['save']}")
        text = "\n" + body  # lines keep the editor's numbers
        (self._root / group).mkdir(exist_ok=True)
        (self._root / group / name).write_text(text, "utf-8")
        if group == SHARED:  # %%cuda cells may include it too
            keep_header(name, text)

    def run(self, line: str) -> Run:
        words = flag_words(line)
        group, chosen = _take(words, "run", "-g", "--group"), flags.parse(words)
        folders = dict.fromkeys([self._root / group, self._root / SHARED])
        if not any((self._root / group).glob("*.cu")):
            raise ArgumentError(f"The group {group!r} has no .cu file. Save one first, as in: {_EXAMPLES['save']}")
        if chosen.ignored:
            print(chosen.ignored_notice)
        chosen.includes += map(str, folders)
        return run_program([path for folder in folders for path in sorted(folder.glob("*.cu"))], chosen)

    def delete(self, line: str) -> None:
        folder = self._root / _take(flag_words(line), "delete", "-g", "--group")
        for path in folder.glob("*") if folder.name == SHARED else ():
            kept_headers.pop(path.name, None)
        shutil.rmtree(folder, ignore_errors=True)


def _take(words: list[str], action: str, *spellings: str) -> str:
    """Remove a flag from the words, and return its value, which must be fit to name a file."""
    for at, word in enumerate(words):
        flag, equals, value = word.partition("=")
        if flag in spellings:
            value = value if equals else "".join(words[at + 1 : at + 2])
            del words[at : at + (1 if equals else 2)]
            if re.fullmatch(r"\w[\w .+-]*", value):
                return value
    raise ArgumentError(f"{spellings[0]} must be followed by a plain name. For example: {_EXAMPLES[action]}")
