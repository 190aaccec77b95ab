"""`wb.load`: modules from `.cu`, `.ptx` and `.ipynb` files."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..compiler import kernel_names, read_source
from ..errors import CompileError
from ..notebook import flags
from . import saving
from .build import Build, Recipe, kept_headers
from .module import Module, compile_and_tell


def load(path: str | os.PathLike[str]) -> Module:
    """The kernels of a `.cu` or `.ptx` file, or of a notebook's cells. No Python in the notebook runs."""
    if not isinstance(path, str | os.PathLike) or "\n" in os.fspath(path):
        raise CompileError("wb.load takes the path of a file. For source text, use wb.compile(source).")
    file = Path(os.path.expanduser(path))
    text = read_source(file)
    if file.suffix.lower() == ".ipynb":
        return _load_notebook(file, text)
    if file.suffix.lower() == ".ptx":
        return compile_and_tell(Recipe(text, is_ptx=True))
    saved = flags.parse(saving.saved_flags(text))
    return compile_and_tell(recipe_for("cuda", text, saved, kept_headers, file.parent, str(file)))


def recipe_for(
    magic: str,
    source: str,
    chosen: flags.Flags,
    headers: Mapping[str, str],
    folder: Path,
    path: str | None = None,
) -> Recipe:
    """How to compile a cell. Includes are looked for from `folder`, the notebook's."""
    if magic == "ptx":
        if chosen.defines or chosen.includes or chosen.options or chosen.header:
            raise CompileError("%%ptx takes only --name and --arch, since PTX is already compiled.")
        return Recipe(source, arch=chosen.arch, is_ptx=True)
    folders = [(folder / os.path.expanduser(include)).absolute() for include in chosen.includes]
    quoted = re.findall(r'#\s*include\s*"(.*?)"', "\n".join([source, *headers.values()]))
    if any(os.path.isfile(folder / name) for name in quoted):
        folders.append(folder.absolute())
    options = (*(f"-I{each}" for each in folders), *chosen.options)
    return Recipe(source, options, chosen.defines, chosen.arch, dict(headers), path)


def names_in(magic: str, source: str) -> list[str]:
    """The kernels that a cell seems to define, even if it does not compile."""
    return re.findall(r"\.entry\s+([\w$]+)", source) if magic == "ptx" else kernel_names(source)


def _load_notebook(file: Path, text: str) -> Module:
    module = Module()
    headers: dict[str, str] = {}
    for number, cell in _code_cells(file, text):
        if (match := flags.MAGIC.match(cell)) is None:
            continue
        magic, source = match[1], "\n" * match[0].count("\n") + cell[match.end() :]
        try:
            chosen = flags.parse(match[2] or "")
            if chosen.header is not None:
                headers[chosen.header] = source
            if chosen.header is None or names_in(magic, source):
                module._add(Build(recipe_for(magic, source, chosen, headers, file.parent)))
        except CompileError as error:
            module._add_failure(names_in(magic, source), f"Cell {number} of {file.name} does not compile.\n{error}")
    return module


def _code_cells(file: Path, text: str) -> Iterator[tuple[int, str]]:
    try:
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CompileError(f"{file} is not a Jupyter notebook. Open it in Jupyter and save it again.") from None
    for number, (kind, source) in enumerate(cells, start=1):
        if kind == "code":
            yield number, source.lstrip("\ufeff").replace("\r\n", "\n")
