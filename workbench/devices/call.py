"""A launch with its arguments checked, ready for either back end."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from ..api.build import Build
from ..arguments.geometry import Geometry
from ..arguments.packing import Packed
from ..compiler import CompiledKernel, Program
from ..errors import FATAL_KINDS, Finding, KernelError, KernelWarning


@dataclass
class Call:
    name: str
    build: Build
    compiled: CompiledKernel
    geometry: Geometry
    packed: Packed
    blocks: tuple[int, ...] | None = None  # from `launch.only`

    @property
    def program(self) -> Program:
        return self.compiled.program

    def report(self, findings: Sequence[Finding], closing: str = "") -> None:
        """Raise if any of the findings is fatal, and else warn of them."""
        if not findings:
            return
        message = "\n\n".join(finding.message for finding in findings)
        if any(finding.kind in FATAL_KINDS for finding in findings):
            raise KernelError(message + closing, findings)
        # With no registry Python cannot take it for a repeat, and with the kernel as its file it quotes no Python.
        line = min(findings[0].lines, default=0)
        warnings.warn_explicit(KernelWarning(message, findings), KernelWarning, f"<{self.name}>", line, "workbench")
