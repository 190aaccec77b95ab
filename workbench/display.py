"""The one way up from a result to its picture. Nothing is imported until something is drawn."""

from __future__ import annotations

import sys
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .views.model import Picture
    from .views.sheet import Sheet

Output = dict[str, Any] | tuple[dict[str, Any], dict[str, Any]]  # data by MIME type, alone or with its metadata


def tell(message: str) -> None:
    """Print a remark: with the cell's output in IPython, and apart from the program's output in a script."""
    ipython = sys.modules.get("IPython")
    print(message, file=sys.stdout if ipython and ipython.get_ipython() else sys.stderr, flush=True)


def from_views(name: str) -> Any:
    """What "module:attribute" names in `workbench.views`."""
    return resolve_name(f"workbench.views.{name}")


class Displayable:
    """Shows an object as a live widget, with a PNG and `repr(self)` in the same output.

    `_view` names a function for `from_views`. It takes the object and returns a `views.model.Picture`, or None when
    there is only the text to show.
    """

    __slots__ = ()
    _view: ClassVar[str]

    def _picture(self) -> Picture | None:
        return from_views(self._view)(self)

    def _sheet(self) -> Sheet:
        from .views import figures, scene

        picture = self._picture()
        if picture is None:
            raise ValueError(f"This {type(self).__name__} has nothing to draw:\n{self!r}")
        return figures.draw(scene.compose(picture))

    def figure(self) -> Figure:
        """The picture as a new matplotlib figure."""
        from .views.vectors import figure

        return figure(self._sheet())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture to a file, in the format that its suffix names (.png, .svg, .pdf)."""
        from .views.vectors import save

        save(self._sheet(), path)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Output:
        from .views.export import mimebundle

        return mimebundle(self._picture(), repr(self), include, exclude)
