"""The flags on the first line of a `%%cuda` or `%%ptx` cell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from keyword import iskeyword

from ..compiler.options import flag_words
from ..errors import CompileError

# The start of a cell, up to the end of the magic's line. Blank lines, magics such as %%time and, on Colab, comments
# such as #@title may come first.
MAGIC = re.compile(r"(?:[ \t]*(?:%%time|%%capture.*|#.*)?\n)*[ \t]*%%(cuda|ptx|writefile|file)(?:[ \t]+(.*))?(?:\n|$)")
_USAGE = (
    'The flags are --name M, -D NAME=VALUE, -I FOLDER, --arch sm_80, -c "compiler flags" and --header FILE; and for a '
    'program, --run, --no-run, --trace and --args "words".'
)

# The flags that take a value, under each spelling.
_FLAGS = {
    "--name": "name", "-n": "name", "--header": "header", "--arch": "arch", "-arch": "arch", "-D": "define",
    "-I": "include", "-c": "compiler", "--compiler-args": "compiler", "--args": "args",
    "-a": "profiler", "--profiler-args": "profiler", "-l": "profiler", "--profiler": "profiler",
}  # fmt: skip
_SWITCHES = {"--run": ("run", True), "--no-run": ("run", False), "--trace": ("trace", True)}
_NVCC4JUPYTER_SWITCHES = ("-t", "--timeit", "-p", "--profile")


@dataclass
class Flags:
    name: str | None = None
    header: str | None = None
    arch: str | None = None
    run: bool | None = None  # None runs a program within a budget, and lets nothing about it fail the cell
    trace: bool = False
    args: str = ""
    defines: dict[str, str | None] = field(default_factory=dict)
    includes: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # nvcc4jupyter's flags for timing and profiling

    @property
    def ignored_notice(self) -> str:
        return f"Ignored {', '.join(self.ignored)}: time a launch with wb.time, and profile it with %profile."


def parse(line: str | list[str]) -> Flags:
    """Any other flag goes to the compiler, which passes over those for the host and refuses the unknown."""
    flags, words = Flags(), flag_words(line.replace("\xa0", " ")) if isinstance(line, str) else line
    _parse_into(flags, iter(words), for_compiler=False)
    # nvcc4jupyter's cells are named after files.
    if flags.name is not None and flags.name.endswith((".h", ".cuh", ".hpp")):
        flags.name, flags.header = None, flags.name
    flags.name = flags.name and flags.name.removesuffix(".cu")
    if flags.name is not None and (not flags.name.isidentifier() or iskeyword(flags.name)):
        raise CompileError(f"--name {flags.name!r} is not a Python name. Use letters, digits and underscores.")
    return flags


def _parse_into(flags: Flags, words: Iterator[str], for_compiler: bool) -> None:
    follows_option = False
    for word in words:
        if word.startswith(("#", "//")):
            return
        flag, value = (word[:2], word[2:] or None) if word[:2] in ("-D", "-I") else _at_equals(word)
        meaning = _FLAGS.get(flag)
        if for_compiler and meaning not in ("define", "include", "arch"):
            flags.options.append(word)
        elif meaning is not None:
            value = next(words, None) if value is None else value
            if value is None or (not value and meaning != "compiler"):
                raise CompileError(f"{flag} needs a value. {_USAGE}")
            _apply(flags, flag, meaning, value)
        elif flag == "--compile":  # nvcc4jupyter's, with true or false
            _ = value or next(words, None)
        elif word in _SWITCHES:
            setattr(flags, *_SWITCHES[word])
        elif word in _NVCC4JUPYTER_SWITCHES:
            flags.ignored.append(word)
        elif word.startswith("-") or follows_option:
            flags.options.append(word)
        else:
            raise CompileError(f"{word!r} is not a flag. Code starts on the cell's second line. {_USAGE}")
        follows_option = meaning is None and word.startswith("-") and "=" not in word and word not in _SWITCHES


def _at_equals(word: str) -> tuple[str, str | None]:
    flag, equals, value = word.partition("=")
    return flag, value if equals else None


def _apply(flags: Flags, flag: str, meaning: str, value: str) -> None:
    match meaning:
        case "define":
            macro, definition = _at_equals(value)
            flags.defines[macro] = definition
        case "include":
            flags.includes.append(value)
        case "compiler":
            _parse_into(flags, iter(flag_words(value)), for_compiler=True)
        case "profiler":
            flags.ignored.append(flag)
        case _:
            setattr(flags, meaning, value)
