"""A picture as a notebook's output."""

from collections.abc import Collection
from typing import Any

from IPython import get_ipython

from ..display import Output
from .figures import draw
from .model import Picture
from .pixels import small_png
from .scene import compose

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

# An output may add 300 KB to a notebook. It holds the PNG and, if widget state is saved, the widget's code (about
# 50 KB) and one more payload: the data if they are small, else the PNG again. Base64 adds a third to each payload.
PAYLOAD_BYTES = 87_000


def mimebundle(
    picture: Picture | None, text: str, include: Collection[str] | None, exclude: Collection[str] | None
) -> Output:
    def wanted(mime_type: str) -> bool:
        return (not include or mime_type in include) and mime_type not in (exclude or ())

    bundle: dict[str, Any] = {"text/plain": text}
    metadata: dict[str, Any] = {}
    if picture is not None and (wanted("image/png") or wanted(WIDGET_VIEW)):
        scene = compose(picture)
        limit = max(PAYLOAD_BYTES - len(text.encode()) // 2, PAYLOAD_BYTES // 4)  # a long text form leaves less room
        bundle["image/png"] = png = small_png(draw(scene), limit)
        if wanted(WIDGET_VIEW) and not _is_unattended():
            from .widget import PictureWidget

            widget = PictureWidget(scene, png, limit)
            bundle[WIDGET_VIEW] = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
            _, metadata = widget._repr_mimebundle_() or ({}, {})  # on Colab, which shows no widget without it
    bundle = {mime_type: data for mime_type, data in bundle.items() if wanted(mime_type)}
    return (bundle, metadata) if metadata else bundle


def _is_unattended() -> bool:
    """Whether a program such as nbconvert runs the cell. It exports a widget in place of the PNG: blank offline."""
    request = getattr(get_ipython(), "parent_header", {})
    return request.get("content", {}).get("allow_stdin") is False
