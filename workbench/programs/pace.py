"""Says which launch to shrink, as soon as it is plain that a program is sized for a real GPU."""

import time

from ..api.progress import duration
from .ordering import Operation
from .runtime import Runtime

_ESTIMATE_AFTER, _SLOW, _TOO_LONG = 1.0, 5.0, 20.0  # seconds
_TOO_BIG = "The program is sized for a real GPU: give this launch less work."


class Pace:
    """Called during a launch, with the blocks finished and the blocks in all."""

    def __init__(self, runtime: Runtime, operation: Operation) -> None:
        self._runtime, self._operation = runtime, operation
        self._started = time.monotonic()
        self._first: tuple[float, int] | None = None  # taken at the first call, so that start-up does not count

    def __call__(self, finished: int, total: int) -> None:
        deadline, now = self._runtime.child.deadline, time.monotonic()
        self._first = self._first or (now, finished)
        elapsed, done = now - self._first[0], finished - self._first[1]
        remaining = elapsed * (total - finished - 1) / (done + 1)
        if elapsed > _ESTIMATE_AFTER * (1 if done > 10 else 3) and remaining > min(_TOO_LONG, deadline.left):
            self._say(f"will take {'about' if done else 'at least'} {duration(remaining)} to simulate. {_TOO_BIG}")
            if remaining > 2 * deadline.left:
                deadline.expire()
        elif elapsed > _SLOW and not done:
            self._say(f"has finished no block in {elapsed:.0f} s. Give it less work, or look for an endless loop.")
        self._runtime.child.pump()

    def finish(self) -> None:
        """Many short launches add up. The first at each place is left out, as it has to decode its kernel."""
        spent, site = self._runtime.seconds_spent, self._operation.site
        spent[site] = spent[site] + time.monotonic() - self._started if site in spent else 0
        if spent[site] > _SLOW:
            self._say(f"has taken {spent[site]:.0f} s to simulate so far. Repeat it less often, or make it smaller.")

    def _say(self, what: str) -> None:
        site = self._operation.site
        if site not in self._runtime.slow_sites:
            self._runtime.slow_sites.add(site)
            self._runtime.report.tell(f"{self._operation.entry.label}, launched on {site}, {what}")
