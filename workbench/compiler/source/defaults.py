"""The default arguments of a kernel. They are no part of its PTX, so a launch has to supply them."""

import re

import numpy as np

from .outline import Item
from .tokens import split, texts

_WORDS = {"true": True, "false": False, "nullptr": None, "NULL": None}
_INTEGER = re.compile(r"(-?(?:0|[1-9]\d*|0x[\da-f]+))[ul]*", re.I)
_FLOAT = re.compile(r"(-?(?:(?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+))(f?)", re.I)


def literal_defaults(kernel: Item) -> dict[int, object]:
    """Their values, by position. Any that is not a literal is left out, and has to be passed."""
    found: dict[int, object] = {}
    for position, parameter in enumerate(kernel.parameters):
        parts = split(parameter, "=")
        text = "".join(texts(parts[1])) if len(parts) == 2 else ""
        if text in _WORDS:
            found[position] = _WORDS[text]
        elif match := _INTEGER.fullmatch(text):
            found[position] = None if "*" in texts(parts[0]) else int(match[1], 0)
        elif match := _FLOAT.fullmatch(text):
            found[position] = float(np.float32(match[1]) if match[2] else match[1])
    return found
