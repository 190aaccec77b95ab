"""A launch with its arguments checked, ready for any device."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..analysis.findings.erased import merged
from ..arguments.geometry import Geometry
from ..arguments.packing import Packed
from ..compiler import CompiledKernel, Program
from ..errors import ACCEPTING_COMMENT, FATAL_KINDS, Finding, KernelError, KernelWarning
from .state import Ledger, ModuleState

if TYPE_CHECKING:
    from ..analysis.trace import Trace


class Settings(NamedTuple):
    """What `wb.use` and `wb.tracing` have chosen."""

    backend: str = "auto"
    check: bool | Literal["always"] = True
    max_instructions: int | None = None
    collectors: "tuple[list[Trace], ...]" = ()  # one for each `wb.tracing` block that is open

    @property
    def may_use_gpu(self) -> bool:
        return self.backend != "cpu" and not self.collectors

    def __str__(self) -> str:
        return f"backend={self.backend!r}, check={self.check!r}, max_instructions={self.max_instructions!r}"


@dataclass(slots=True, kw_only=True)
class FastPath:
    """Where a device may leave a quicker way to repeat a launch: `repeat(args)` returns whether it launched."""

    launches: int = 0
    settings: Settings | None = None  # the only ones under which `repeat` may be called
    keywords: tuple[str, ...] = ()  # the parameters' names
    pattern: object = None
    repeat: Any = None


@dataclass
class Call:
    name: str
    state: ModuleState
    compiled: CompiledKernel
    geometry: Geometry
    packed: Packed
    settings: Settings = Settings()
    stream: int | None = None  # None leaves the choice to the arrays' library
    blocks: tuple[int, ...] | None = None  # from `launch.only`
    progress: Callable[[int, int], None] | None = None  # told of the blocks finished, and the blocks in all
    fast_path: FastPath | None = None
    undo: list[Callable[[], object]] = field(default_factory=list)  # a device adds a step before it changes an array

    @property
    def program(self) -> Program:
        return self.compiled.program

    @property
    def ledger(self) -> Ledger:
        return self.state.ledgers.setdefault((self.program, self.compiled.entry), Ledger())

    @property
    def aliased(self) -> frozenset[str]:
        """The `__restrict__` parameters whose array overlaps another, where either may be written."""
        promised = {each.name for each in self.compiled.parameters if each.restrict}
        pairs = permutations(self.packed.references if promised else (), 2)
        return frozenset(
            a.name
            for a, b in pairs
            if a.name in promised and not (a.const and b.const)
            if a.view.address < b.view.address + b.view.nbytes and b.view.address < a.view.address + a.view.nbytes
        )

    def report(self, findings: Sequence[Finding], closing: str = "", erased: Sequence[Finding] = ()) -> None:
        """Raise if any of the findings is fatal, and else warn of them. What the optimiser `erased` never is."""
        is_fatal = any(finding.kind in FATAL_KINDS for finding in findings)
        findings = merged(findings, erased)
        if not findings:
            return
        message = "\n\n".join(finding.message for finding in findings)
        if is_fatal:
            raise KernelError(message + closing, findings)
        if any(finding.kind == "race" for finding in findings) and ACCEPTING_COMMENT not in message:
            message += f"\n\nIf a race is meant, and does no harm, say so with {ACCEPTING_COMMENT} on its line."
        # With no registry Python cannot take it for a repeat, and with the kernel as its file it quotes no Python.
        line = min(findings[0].lines, default=0)
        warnings.warn_explicit(KernelWarning(message, findings), KernelWarning, f"<{self.name}>", line, "workbench")

    def take_back(self) -> None:
        """Leave the arrays as they were before the launch, however far it got."""
        while self.undo:
            try:
                self.undo[0]()
            except KeyboardInterrupt:  # a second Ctrl-C
                continue
            del self.undo[0]
