"""PTX and bytes in; bytes, accesses and raw events out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .engine import warm_up
    from .image import Image
    from .machine import run
    from .outcome import Outcome

__all__ = ["Image", "Outcome", "run", "warm_up"]
_HOMES = {"Image": "image", "Outcome": "outcome", "run": "machine", "warm_up": "engine"}


def __getattr__(name: str) -> Any:
    """LLVM is loaded only when something is simulated."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
