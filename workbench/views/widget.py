"""The live picture: an anywidget that sends a scene to the browser, and a new one when asked."""

import re
from collections import deque
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

import anywidget
import traitlets

from .scene import Scene, compose
from .wire import cell_count, pack

# anywidget loads one module, so these are joined, in this order, without their imports of each other.
SCRIPTS = ("wire", "dom", "cells", "painter", "grid", "panels", "controls", "picture")
MAX_INLINE_CELLS = 2**17  # more are not worth packing to find out whether they fit in the widget's state
MAX_LIVE_PICTURES = 200
MAX_LIVE_CELLS = 2**24
EXPIRED = "This picture has been let go, to free memory. Run its cell again."


@cache
def _static(name: str) -> str:
    """A source file without imports, comment lines and indentation: saved widget state repeats it for each output."""
    text = files(__package__).joinpath("static", name).read_text(encoding="utf-8")
    return re.sub(r"(?m)^\s*(import .*\n|//.*\n)?", "", text)


class PictureWidget(anywidget.AnyWidget):
    """Small scenes are part of the widget's state, and work with no kernel.

    Larger ones travel in messages, which notebooks do not save; until one arrives, the browser shows the PNG.
    """

    _esm = "\n".join(_static(f"{name}.js") for name in SCRIPTS)
    _css = _static("picture.css")
    packed = traitlets.Bytes().tag(sync=True)
    poster = traitlets.Bytes().tag(sync=True)

    # ipywidgets keeps every widget for good, so only the latest ones keep their data.
    _live: ClassVar[deque["PictureWidget"]] = deque()

    def __init__(self, scene: Scene, png: bytes, limit: int) -> None:
        packed = pack(scene) if cell_count(scene) <= MAX_INLINE_CELLS else None
        inline = packed is not None and len(packed) <= limit
        super().__init__(**({"packed": packed} if inline else {"poster": png}))
        self._scene: Scene | None = scene
        self.on_msg(PictureWidget._answer)
        self._live.append(self)
        self._forget_old_pictures()

    def _forget_old_pictures(self) -> None:
        while len(self._live) > MAX_LIVE_PICTURES:
            oldest = self._live.popleft()  # not closed, which would take it off the page
            oldest._scene, oldest.packed, oldest.poster = None, b"", b""
        cells = 0
        for widget in reversed(self._live):
            if cells > MAX_LIVE_CELLS:
                widget._scene = None
            cells += cell_count(widget._scene) if widget._scene else 0

    def _answer(self, request: dict[str, Any], _buffers: Any) -> None:
        """Reply with the scene, rebuilt first if the request brings `values`, and laid out for its `width`."""
        reply = {"id": request.get("id")}
        if self._scene is None:
            self.send({**reply, "error": EXPIRED})
            return
        try:
            picture, width = self._scene.picture, request.get("width", self._scene.width)
            if "values" in request and picture.rebuild:
                picture = picture.rebuild(**request["values"])
            if picture is not self._scene.picture or width != self._scene.width:
                self._scene = compose(picture, width)
            self.send(reply, [pack(self._scene, request.get("centres"))])
        except Exception as error:  # it belongs in the picture: a widget's traceback goes to a log that nobody reads
            self.send({**reply, "error": str(error) or type(error).__name__})
