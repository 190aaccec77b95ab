"""The compiled core, as functions that Python can call.

Optimising it takes seconds, once for each machine. A notebook has another process do that, and meanwhile runs short
launches in an unoptimised build. Both builds work on the same records, so a launch can change over as it runs.
"""

import ctypes
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cache as memoized
from pathlib import Path
from subprocess import DEVNULL
from types import SimpleNamespace
from typing import Any

from .. import cache
from ..errors import WorkbenchError
from . import jit
from .core.basics import release_all, report
from .core.mbarriers import complete_copy
from .core.memory import transfer
from .core.proxies import has_waited, last_write
from .core.scheduler import end_lanes, resume, synchronise_warp

_EXPORTED: list[Callable[..., Any]] = [
    resume,
    transfer,
    complete_copy,
    last_write,
    has_waited,
    report,
    end_lanes,
    synchronise_warp,
    release_all,
]
_IS_CHECKED = "libasan" in os.environ.get("LD_PRELOAD", "")  # AddressSanitizer then checks each access of the core
_lock = threading.Lock()
_optimiser: subprocess.Popen[bytes] | None = None


def core(can_wait: bool = True) -> SimpleNamespace:
    """Build the core, or load it from the cache. Each function takes and returns 64-bit integers.

    While another process is optimising it, a caller that cannot wait gets the unoptimised build.
    """
    if _optimiser and can_wait:
        _optimiser.wait()
    with _lock:
        return _load(optimise=not _optimiser or _optimiser.poll() is not None)


def build_elsewhere() -> bool:
    """Have another process put the core in the cache. False if it is there, or could not be kept there.

    A thread would hold LLVM's lock, which every new kernel needs. The process has a session of its own, so that it
    finishes even if the notebook is interrupted or restarted.
    """
    global _optimiser
    with _lock:
        if not _optimiser and not jit.is_cached("core", _KEY) and cache.is_usable():
            command = [sys.executable, "-P", "-c", f"import {__name__} as engine; engine.core()"]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            _optimiser = subprocess.Popen(
                command, env=environment, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
            )
    return _optimiser is not None


def _read_sources() -> list[str]:
    here = Path(__file__)
    paths = [here, here.with_name("jit.py"), *here.parent.glob("core/*.py"), *here.parent.glob("native/*.py")]
    return [path.read_text("utf-8") for path in sorted(paths)]


_SOURCES = _read_sources()  # as imported: the machine code must match the records that Python fills in
_KEY = [*_SOURCES, str(_IS_CHECKED)]


def _build() -> Any:
    from .native.translate import translate

    module = translate(_EXPORTED, checked=_IS_CHECKED)
    if _read_sources() != _SOURCES:
        raise WorkbenchError("The workbench was updated while it was running. Restart Python to use the simulator.")
    return module


@memoized
def _load(optimise: bool) -> SimpleNamespace:
    addresses = jit.load("core", _KEY, _build, [function.__name__ for function in _EXPORTED], optimise)
    engine = SimpleNamespace()
    for function in _EXPORTED:
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * function.__code__.co_argcount)
        setattr(engine, function.__name__, signature(addresses[function.__name__]))
    return engine
