"""Paint a sheet as a PNG, with Pillow. Each letter and symbol is drawn once, and stamped wherever it comes again."""

import io
import math
from functools import lru_cache

from PIL import Image, ImageDraw

from .sheet import BORDER, DENSITY, PAPER, Point, Sheet, Stroke, advance, typeface

FINE = 3  # a stamp is drawn this many times too large, and reduced, for smooth edges
Stamp = tuple[Image.Image, int, int]  # a mask, and the pixel of it that goes on the spot


def small_png(sheet: Sheet, limit: int) -> bytes:
    """The sheet in at most `limit` bytes, giving up colours first and then size."""
    image = _paint(sheet)
    png = _encode(image, 256)
    if len(png) > limit:
        png = _encode(image, 48)
    shrink = 1.0
    while len(png) > limit:
        shrink *= min(0.9, (limit / len(png)) ** 0.6)
        png = _encode(image.resize([max(1, round(side * shrink)) for side in image.size], Image.Resampling.BOX), 48)
    return png


def _encode(image: Image.Image, colours: int) -> bytes:
    file = io.BytesIO()
    indexed = image.quantize(colours, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    palette, paper = indexed.getpalette() or [], 3 * indexed.tobytes()[0]
    palette[paper : paper + 3] = 255, 255, 255  # averaging had left the paper a little grey
    indexed.putpalette(palette)
    indexed.save(file, "png")
    return file.getvalue()


def _pixel(place: float) -> int:
    return math.floor((place + BORDER) * DENSITY + 0.5)


def _paint(sheet: Sheet) -> Image.Image:
    image = Image.new("RGB", (_pixel(sheet.width + BORDER), _pixel(sheet.height + BORDER)), PAPER)
    pen = ImageDraw.Draw(image, "RGBA")
    for x, y, width, height, colours in sheet.cells:
        size = max(1, _pixel(x + width) - _pixel(x)), max(1, _pixel(y + height) - _pixel(y))
        image.paste(Image.fromarray(colours).resize(size, Image.Resampling.NEAREST), (_pixel(x), _pixel(y)))
    for stroke in sheet.strokes:
        if len(stroke.points) == 2 and 0 in stroke.points[1]:
            pen.rectangle(_whole_pixels(stroke), stroke.colour)
        else:
            mask, left, top = _path(stroke.points, stroke.weight)
            pen.bitmap((_pixel(stroke.x) - left, _pixel(stroke.y) - top), mask, stroke.colour)
    for x, baseline, text, colour, font_size, font in sheet.labels + sheet.texts:
        for character in text:
            if character != " ":
                column, phase = divmod(round((x + BORDER) * DENSITY * FINE), FINE)
                mask, left, top = _letter(character, font, font_size, phase)
                pen.bitmap((column - left, _pixel(baseline) - top), mask, colour)
            x += advance(character, font) * font_size
    return image


def _whole_pixels(stroke: Stroke) -> list[int]:
    """The first and last pixels of a level or upright line. Lines of one weight are equally thick."""
    spans = []
    for start, length in zip((stroke.x, stroke.y), stroke.points[-1]):
        first = _pixel(start if length else start - stroke.weight / 2)
        end = _pixel(start + length) if length else first + int(stroke.weight * DENSITY + 0.5)
        spans.append((first, max(first, end - 1)))
    return [pixel for corner in zip(*spans) for pixel in corner]


@lru_cache(64)
def _path(points: tuple[Point, ...], weight: float) -> Stamp:
    left, top = (math.ceil((max(map(abs, axis)) + weight) * DENSITY) for axis in zip(*points))
    mask = Image.new("L", (2 * left * FINE, 2 * top * FINE))
    fine = [((left + x * DENSITY) * FINE, (top + y * DENSITY) * FINE) for x, y in points]
    ImageDraw.Draw(mask).line(fine, 255, round(weight * DENSITY * FINE), "curve")
    return mask.reduce(FINE), left, top


@lru_cache(4096)
def _letter(character: str, font: str, size: float, phase: int) -> Stamp:
    """`phase` moves it right by parts of a pixel."""
    em = math.ceil(size * DENSITY)
    left, top = em // 2, em + 1
    mask = Image.new("L", (2 * em * FINE, (top + em // 2) * FINE))
    face = typeface(font, size * DENSITY * FINE)
    ImageDraw.Draw(mask).text((left * FINE + phase, top * FINE), character, 255, face, "ls")
    return mask.reduce(FINE), left, top
