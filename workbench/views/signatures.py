"""The bytes of a kernel's parameters, with their offsets and padding."""

from ..api.inspection import Signature
from .model import Bytes, Note, Picture, Span


def draw(signature: Signature) -> Picture | None:
    parts = signature.parts()
    if not parts:
        return None
    spans = [
        Span(
            part.offset,
            part.size,
            part.name,
            part.parameter,
            hover=f"{f'{part.type} {part.name}' if part.name else 'padding'}\noffset {part.offset}, size {part.size}",
        )
        for part in parts
    ]
    names = [str(parameter) for parameter in signature]
    padding = sum(part.size for part in parts if not part.name)
    notes = (
        [Note(f"{padding} of the {signature.size} bytes are padding, which aligns what follows.")] if padding else []
    )
    wrap = next((width for width in (16, 32, 64, 128) if signature.size <= 12 * width), 256)
    return Picture(signature.heading, [[Bytes(f"{signature.size} bytes", signature.size, spans, names, wrap)]], notes)
