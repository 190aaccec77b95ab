"""The compiled core, as functions that Python can call."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import jit
from .core.basics import release_all, report
from .core.mbarriers import complete_copy
from .core.memory import transfer
from .core.scheduler import end_lanes, resume, synchronise_warp

_EXPORTED: list[Callable[..., Any]] = [
    resume,
    transfer,
    complete_copy,
    report,
    end_lanes,
    synchronise_warp,
    release_all,
]
_lock = threading.Lock()


def warm_up() -> SimpleNamespace:
    """Build the core, or load it from the cache. Each function takes and returns 64-bit integers."""
    with _lock:
        return _load()


@cache
def _load() -> SimpleNamespace:
    def build() -> Any:
        from .native.translate import translate

        return translate(_EXPORTED)

    here = Path(__file__)
    sources = [
        here,
        here.with_name("jit.py"),
        *sorted(here.parent.glob("core/*.py")),
        *sorted(here.parent.glob("native/*.py")),
    ]
    names = [function.__name__ for function in _EXPORTED]
    addresses = jit.load("core", [path.read_text("utf-8") for path in sources], build, names)
    engine = SimpleNamespace()
    for function in _EXPORTED:
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * function.__code__.co_argcount)
        setattr(engine, function.__name__, signature(addresses[function.__name__]))
    return engine
