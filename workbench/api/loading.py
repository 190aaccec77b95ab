"""`wb.load`: modules from `.cu`, `.ptx` and `.ipynb` files."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..compiler import kernel_names, read_source
from ..compiler.options import flag_words
from ..errors import CompileError
from . import flags, saving, settings
from .build import Build, Recipe, kept_headers
from .module import Module, compile_and_tell

_CELLS_READ = "%%cuda, %%ptx or %%writefile NAME.cu line"
# A cell to compile: where it is, "cuda" or "ptx", its text, its flags or their fault, and the headers above it.
_Source = tuple[str, str, str, flags.Flags | CompileError, dict[str, str]]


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
    return Recipe(source, options, chosen.defines, chosen.arch, headers, path)


def names_in(magic: str, source: str) -> list[str]:
    """The kernels that a cell seems to define, even if it does not compile."""
    return re.findall(r"\.entry\s+([\w$]+)", source) if magic == "ptx" else kernel_names(source)


def _load_notebook(file: Path, text: str) -> Module:
    module = Module()
    headers: dict[str, str] = {}
    written: list[_Source] = []
    own: list[_Source] = []
    for number, cell in _code_cells(file, text):
        where = f"Cell {number} of {file.name}"
        if (match := flags.MAGIC.match(cell)) is None:
            if "__global__" in cell:
                module._remarks.append(f"{where} has __global__ in it, but starts with no {_CELLS_READ}.")
            continue
        magic, line, source = match[1], match[2] or "", "\n" * match[0].count("\n") + cell[match.end() :]
        try:
            if magic in ("cuda", "ptx"):
                chosen = flags.parse(line)
                if chosen.header is not None:
                    headers[chosen.header] = source
            else:
                name, source = _written_file(line, source, headers)
                if name.suffix not in (".cu", ".cuh", ".h", ".hpp", ".ptx"):
                    if "__global__" in source:
                        module._remarks.append(f"{where} has __global__ in it, but {name} is no .cu file.")
                    continue
                magic = "ptx" if name.suffix == ".ptx" else "cuda"
                chosen = flags.Flags(header=None if name.suffix in (".cu", ".ptx") else name.name)
        except CompileError as error:
            own.append((where, magic, source, error, {}))
            continue
        if chosen.header is None or names_in(magic, source):
            (own if match[1] == magic else written).append((where, magic, source, chosen, dict(headers)))
    # A written file may be an export of the notebook's own kernels, so it never replaces one of them.
    for where, magic, source, parsed, headers_above in written + own:
        try:
            if isinstance(parsed, CompileError):
                raise parsed
            module._add(build := Build(recipe_for(magic, source, parsed, headers | headers_above, file.parent)))
        except CompileError as error:
            module._add_failure(names_in(magic, source), f"{where} does not compile.\n{error}")
        else:
            if not build.unit.declarations:
                module._remarks.append(f"{where}: {build.unit.notice}")
    if not list(module):
        failures = dict.fromkeys(home for home in module._homes.values() if isinstance(home, str))
        if not failures and not module._remarks:
            module._remarks.append(f"No code cell of {file.name} defines a kernel under a {_CELLS_READ}.")
        settings.tell("\n".join([f"wb.load found no kernel in {file.name}.", *failures, *module._remarks]))
    return module


def _written_file(line: str, source: str, files: dict[str, str]) -> tuple[Path, str]:
    """The name and whole text of a `%%writefile` cell's file, which goes into `files` for others to include."""
    words = flag_words(line)
    name = Path(next((word for word in words if not word.startswith("-")), "unnamed"))
    if {"-a", "--append"} & set(words) and name.as_posix() in files:
        source = files[name.as_posix()].removesuffix("\n") + source
    files[name.as_posix()] = files[name.name] = source
    return name, source


def _code_cells(file: Path, text: str) -> Iterator[tuple[int, str]]:
    try:
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise CompileError(f"{file} is not a Jupyter notebook. Open it in Jupyter and save it again.") from None
    for number, (kind, source) in enumerate(cells, start=1):
        if kind == "code":
            yield number, source.lstrip("\ufeff").replace("\r\n", "\n")
