"""What running a `%%cuda` or `%%ptx` cell does to a notebook's names."""

import builtins
import weakref
from collections.abc import MutableMapping, Sequence
from importlib import import_module
from keyword import iskeyword
from typing import Any, NoReturn

from ..api import flags, settings
from ..api.build import Build, keep_header, kept_headers
from ..api.kernel import Kernel
from ..api.loading import names_in, recipe_for
from ..api.module import Module
from ..compiler.source.files import working_folder
from ..compiler.unit import has_main
from ..errors import CompileError, hide_traceback


class StaleError(CompileError, AttributeError):
    """Also an AttributeError, for the variable inspectors that probe every name with `hasattr`."""


class Stale:
    """Takes the place of a kernel or module whose cell no longer compiles, so that the old code cannot run."""

    def __init__(self, name: str, message: str = "") -> None:
        self._message = message or f"The cell that defines {name} did not compile. Fix it and run it again."

    def __getattr__(self, attribute: str) -> NoReturn:
        raise StaleError(self._message)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(self._message)

    __getitem__ = __call__

    def __repr__(self) -> str:
        return self._message


class Cells:
    """Runs cells against one namespace."""

    def __init__(self, namespace: MutableMapping[str, Any]) -> None:
        self._namespace = namespace
        # What each cell has bound, where the front end tells cells apart.
        self._bound: dict[str, dict[str, weakref.ref[Any]]] = {}

    def run(self, magic: str, line: str, body: str, running: Any = None) -> Any:
        """`running` is what IPython knows of the whole cell, if there is one. Returns a program's Run."""
        start = flags.MAGIC.match(running.raw_cell) if running else None
        cell_id = getattr(running, "cell_id", None) if start else None
        # Blank lines stand for the magic's own line and any above it, so that lines keep the editor's numbers.
        source = "\n" * (start[0].count("\n") if start else 1) + body
        chosen = flags.Flags(run=False)
        try:
            chosen = flags.parse(line)
            if chosen.header is not None:
                keep_header(chosen.header, source)  # even if it is broken: no kernel may go on with the old text
            build = Build(recipe_for(magic, source, chosen, kept_headers, working_folder()))
        except (CompileError, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt):
                hide_traceback(error, "The compile was stopped.")
            self._make_stale(names_in(magic, source), chosen.name, cell_id)
            if isinstance(error, CompileError) and _is_program(magic, source, chosen):
                return _programs().run_without_kernels(source, chosen, error)
            raise
        settings.announce_backend()
        for name in self._still_bound(cell_id):
            del self._namespace[name]
        module, unit = Module(build), build.unit
        bound: dict[str, Any] = {}
        is_program = _is_program(magic, source, chosen)
        remarks = ["" if is_program else unit.warnings, *(repr(module[name]) for name in module)]
        if chosen.name is not None:
            remarks.append(self._bind(bound, chosen.name, module))
        for qualified, name in _python_names(list(module)).items():
            remarks.append(self._bind(bound, name, module[qualified]))
        for qualified, name in _python_names(list(unit.left_out)).items():
            if not self._obstacle(name, Kernel):
                bound[name] = self._namespace[name] = Stale(name, unit.left_out[qualified])
        if chosen.header is not None:
            remarks.append(f'Kept for later cells to #include "{chosen.header}".')
        if not is_program and (chosen.header is None or unit.declarations):
            remarks.append(unit.notice)
        if chosen.ignored:
            remarks.append(chosen.ignored_notice)
        self._remember(cell_id, bound)
        if any(remarks):
            print("\n".join(filter(None, remarks)), flush=True)
        return _programs().run_cell(source, chosen, unit.warnings) if is_program else None

    def _bind(self, bound: dict[str, Any], wanted: str, value: Kernel | Module) -> str:
        """Bind `value` under `wanted`, or near it if that is taken, and say so."""
        name = wanted
        while name in bound or self._obstacle(name, type(value)):
            name += "_"
        bound[name] = self._namespace[name] = value
        if name == wanted:
            return ""
        obstacle = self._obstacle(wanted, type(value)) or "the name of the module"
        return f"{wanted} is {obstacle}, so it was left alone. Reach this {type(value).__name__.lower()} as {name}."

    def _obstacle(self, name: str, kind: type) -> str | None:
        if name in self._namespace:
            value = self._namespace[name]
            return None if isinstance(value, kind | Stale) else f"already a variable ({type(value).__name__})"
        return "a Python keyword" if iskeyword(name) else "a Python builtin" if hasattr(builtins, name) else None

    def _make_stale(self, kernels: Sequence[str], module_name: str | None, cell_id: str | None) -> None:
        names = self._still_bound(cell_id)
        wanted: list[tuple[str, type]] = [(name, Kernel) for name in _python_names(kernels).values()]
        for name, kind in wanted + ([(module_name, Module)] if module_name else []):
            while self._obstacle(name, kind):
                name += "_"
            names += [name] if name in self._namespace else []
        stale = {name: Stale(name) for name in names}
        self._namespace.update(stale)
        self._remember(cell_id, stale)

    def _still_bound(self, cell_id: str | None) -> list[str]:
        """The names that this cell bound when it last ran, and that nothing has rebound since."""
        bound = self._bound.get(cell_id or "", {})
        return [name for name, value in bound.items() if value() is not None and self._namespace.get(name) is value()]

    def _remember(self, cell_id: str | None, bound: dict[str, Any]) -> None:
        if cell_id:
            self._bound[cell_id] = {name: weakref.ref(value) for name, value in bound.items()}


def _is_program(magic: str, source: str, chosen: flags.Flags) -> bool:
    return magic == "cuda" and chosen.run is not False and chosen.header is None and has_main(source)


def _programs() -> Any:
    """Imported only for a cell that needs it."""
    return import_module("workbench.notebook.programs")


def _python_names(kernels: Sequence[str]) -> dict[str, str]:
    """`ns::scan` goes by `scan`, or by `ns_scan` if another kernel in the cell does too."""
    short = [name.rpartition("::")[2] for name in kernels]
    return {
        qualified: (name if short.count(name) == 1 else qualified.replace("::", "_")).replace("$", "_")
        for qualified, name in zip(kernels, short)
    }
