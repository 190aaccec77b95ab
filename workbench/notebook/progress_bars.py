"""Progress bars that leave no text in a notebook, whose outputs must not depend on the speed of the machine."""

import sys
from importlib import import_module
from typing import Any


class _Display:
    """A file that shows its latest line in one output, which starts and ends empty.

    tqdm's own widget will not do: JupyterLab throws an error if it is closed while its view is still being built.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle = import_module("IPython.display").display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._handle.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)


def progress_bar(iterable: Any = None, **options: Any) -> Any:
    """A tqdm bar that goes away when it is closed: a cell's output in a notebook, and on stderr elsewhere."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    where = {"file": _Display(), "ncols": 100} if hasattr(shell, "kernel") else {}
    return import_module("tqdm").tqdm(iterable, leave=False, **where, **options)
