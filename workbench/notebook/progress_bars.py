"""Progress bars that leave no text in a notebook, whose outputs must not depend on the speed of the machine."""

from typing import Any

from IPython.display import display


class _Display:
    """A file that shows its latest line in one output, which starts and ends empty.

    tqdm's own widget will not do: JupyterLab throws an error if it is closed while its view is still being built.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle = display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._handle.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)


def in_cell() -> dict[str, Any]:
    """The options that make a tqdm bar a cell's output."""
    return {"file": _Display(), "ncols": 100}
