"""One picture may lead to another in the same output, as a trace leads to its steps."""

from dataclasses import replace
from typing import Any

from .model import Button, Picture


def leading_back(picture: Picture, label: str, earlier: Picture) -> Picture:
    """Give a picture, and all that it is rebuilt into, a button that returns to an earlier one."""

    def rebuild(**values: Any) -> Picture:
        if values.get("return_to") == label:
            return earlier
        assert picture.rebuild
        return leading_back(picture.rebuild(**values), label, earlier)

    return replace(picture, controls=[*picture.controls, Button(f"↩ {label}", {"return_to": label})], rebuild=rebuild)
