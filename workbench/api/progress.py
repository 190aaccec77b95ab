"""What a long simulation or search shows while it runs."""

import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from ..errors import hide_traceback

_ESTIMATE_AFTER, _BAR_AFTER, _TOO_LONG = 0.3, 2.0, 60.0  # seconds

bar_options: Callable[[], dict[str, Any]] = dict  # a notebook hands down those that draw a bar in its cell


def progress_bar(iterable: Any = None, **options: Any) -> Any:
    """A tqdm bar that goes away when it is closed."""
    from tqdm import tqdm

    return tqdm(iterable, leave=False, **bar_options(), **options)


class Progress:
    """Called with the blocks finished and the blocks in all. It is silent for short runs."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self._start: tuple[float, int] | None = None  # taken at the first call, so that start-up does not count
        self._bar: Any = None
        self._has_warned = False

    def __call__(self, finished: int, total: int) -> None:
        now = monotonic()
        self._start = self._start or (now, finished)
        elapsed = now - self._start[0]
        remaining = elapsed * (total - finished - 1) / (finished - self._start[1] + 1)
        # With few blocks done, a hiccup would count many times over.
        is_reliable = elapsed > _ESTIMATE_AFTER * (1 if finished - self._start[1] > 10 else 5)
        if is_reliable and remaining > _TOO_LONG and not self._has_warned:
            self._has_warned = True
            bound = "about" if finished > self._start[1] else "at least"
            print(
                f"{self._kernel}: simulating these {total:,} blocks on the CPU will take {bound} "
                f"{duration(remaining)}. Interrupt it (Ctrl-C, or the stop button) and your arrays stay as they were. "
                "Then use a smaller size, or trace a few blocks with launch.only([0, -1]).trace(...).",
                file=sys.stderr,
                flush=True,
            )
        if elapsed > _BAR_AFTER:
            if self._bar is None:
                self._bar = progress_bar(desc=f"Simulating {self._kernel}", initial=finished, total=total, unit="block")
            self._bar.update(finished - self._bar.n)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: object, error: Any, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt) and self._start:
            hide_traceback(error, f"{self._kernel} was stopped, and its arrays are as they were.")
        if self._bar is not None:
            self._bar.close()


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
