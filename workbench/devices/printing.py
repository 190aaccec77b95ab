"""Device printf goes to C's stdout, which a notebook shows late or never. This brings it into the cell, in order."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_STDOUT = 1


@contextmanager
def device_output() -> Iterator[None]:
    """Catch what is written to file descriptor 1 inside the block, then print it from Python."""
    sys.stdout.flush()
    _flush_c_streams()
    with tempfile.TemporaryFile() as file:
        original = os.dup(_STDOUT)
        os.dup2(file.fileno(), _STDOUT)
        try:
            yield
        finally:
            _flush_c_streams()
            os.dup2(original, _STDOUT)
            os.close(original)
            file.seek(0)
            show(file.read().decode(errors="replace"))


def show(output: str) -> None:
    """Print a kernel's output. A character that the terminal lacks must not cost the launch its results."""
    if output:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(output.encode(encoding, "replace").decode(encoding), end="", flush=True)


def _flush_c_streams() -> None:
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
