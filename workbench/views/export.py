"""A picture as a notebook's output, or as a file."""

import io
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from IPython import get_ipython
from matplotlib.figure import Figure
from PIL import Image

from ..display import Output
from .figures import draw, draw_scene
from .model import Picture
from .scene import compose
from .sheet import PIXELS_PER_INCH, missing_glyphs_allowed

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
        bundle["image/png"] = png = small_png(draw_scene(scene), limit)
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


def small_png(figure: Figure, limit: int) -> bytes:
    """The figure in at most `limit` bytes, giving up colours first and then size."""
    with missing_glyphs_allowed():
        pixels, size = figure.canvas.print_to_buffer()  # type: ignore[attr-defined]
    image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
    png = _encode(image, 256)
    if len(png) > limit:
        png = _encode(image, 48)
    shrink = 1.0
    while len(png) > limit:
        shrink *= min(0.9, (limit / len(png)) ** 0.6)
        png = _encode(image.resize([max(1, round(side * shrink)) for side in size], Image.Resampling.BOX), 48)
    return png


def _encode(image: Image.Image, colours: int) -> bytes:
    file = io.BytesIO()
    indexed = image.quantize(colours, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    palette, paper = indexed.getpalette() or [], 3 * indexed.tobytes()[0]
    palette[paper : paper + 3] = 255, 255, 255  # averaging had left the paper a little grey
    indexed.putpalette(palette)
    indexed.save(file, "png")
    return file.getvalue()


def save(picture: Picture, path: str | os.PathLike[str]) -> None:
    path = Path(os.path.expanduser(path))
    figure = draw(picture)
    suffix = path.suffix.lower().removeprefix(".") or "png"
    if suffix not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"Cannot save a picture as {path.name}. Use a name that ends in .png, .svg or .pdf.")
    file = io.BytesIO()  # an existing file survives a failure to draw
    with missing_glyphs_allowed():
        figure.savefig(file, format=suffix, dpi=2 * PIXELS_PER_INCH, facecolor=figure.get_facecolor())
    path.write_bytes(file.getvalue())
