"""The errors and warnings that the workbench raises, and the findings they carry."""

from collections.abc import Sequence
from dataclasses import dataclass

# A launch raises for these kinds of finding, and warns for the rest.
FATAL_KINDS = frozenset({"out-of-bounds", "misaligned", "assert", "deadlock", "tensor-map"})
ACCEPTING_COMMENT = "`// deliberate race`"


@dataclass(frozen=True, repr=False)
class Finding:
    """One mistake in a kernel, however many times it happened."""

    kind: str
    lines: tuple[int, ...]
    message: str
    count: int = 1
    array: str | None = None
    index: int | None = None  # flat index into `array` of the first instance
    block: int | None = None  # linear index of the block of the first instance

    def __repr__(self) -> str:
        return self.message


class WorkbenchError(Exception):
    """The base of every error that the workbench raises."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a Python traceback."""
        return [f"{type(self).__name__}: {self}"]


def hide_traceback(error: BaseException, message: str) -> None:
    """Have IPython show only this message for one of Python's own errors, whose stack is all ours."""
    lines = [f"{type(error).__name__}: {message}"]
    vars(error)["_render_traceback_"] = lambda: lines


class CompileError(WorkbenchError):
    """CUDA or PTX source could not be compiled."""


class ArgumentError(WorkbenchError):
    """An argument does not suit its parameter."""


class LaunchError(WorkbenchError):
    """The grid, block or shared size cannot be launched, or the launch went past a limit."""


class Unsupported(WorkbenchError):
    """The simulator lacks an instruction or a CUDA call, or a build or tool that is needed cannot be had."""


class _CarriesFindings(Exception):
    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class KernelError(_CarriesFindings, WorkbenchError):
    """A kernel did something that stops it on a GPU."""


class KernelWarning(_CarriesFindings, UserWarning):
    """A kernel ran to its end, but its result cannot be trusted."""
