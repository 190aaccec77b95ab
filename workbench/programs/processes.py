"""Processes that end when their caller does, and the time that they are allowed."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any


class Stopped(Exception):
    """The workbench ends the program, or its build. The text says why."""


class Deadline:
    def __init__(self, seconds: float | None = None, remedy: str = "") -> None:
        self.seconds, self.remedy = math.inf if seconds is None else seconds, remedy
        self._start = time.monotonic()

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._start)

    def check(self, subject: str = "The program") -> None:
        if self.left < 0:
            raise Stopped(f"{subject} was stopped at the limit of {self.seconds:g} s. {self.remedy}".strip())

    def expire(self) -> None:
        raise Stopped(f"The program was stopped, as it cannot end within {self.seconds:g} s. {self.remedy}".strip())


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen]:
    """However the block ends, the process ends too, with any that it has started."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def output_of(command: Sequence[str], deadline: Deadline, **environment: str) -> tuple[bool, str]:
    """Whether a build tool succeeded, and all that it printed."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with started(command, env=os.environ | {"LC_ALL": "C"} | environment, errors="replace", **streams) as process:
        while True:
            deadline.check("The build")
            with suppress(subprocess.TimeoutExpired):
                text, _ = process.communicate(timeout=0.2)
                return process.returncode == 0, text
