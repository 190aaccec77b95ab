"""`wb.run`: build a whole program, run it on a GPU or in the simulator, and report on it."""

import math
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import IO, Any

from ..analysis.phrases import counted, listed
from ..api import settings
from ..api.build import kept_headers
from ..compiler.architectures import dead_ends
from ..compiler.options import arch_number, runs_on
from ..devices.cuda import discovery
from ..devices.facts import Card
from ..display import tell
from ..errors import ArgumentError, CompileError, Finding, hide_traceback
from . import calls, signals
from .building import toolkit as toolkits
from .building.executable import Executable, NotForThisGpu, Target, build
from .building.recipe import Recipe, Source, recipe_of
from .building.toolkit import Toolkit
from .calls.streams import TIMES_NOTE
from .child import MOST_KEPT, Output, Request, running
from .processes import Deadline, Stopped, started
from .report import Entry, Report
from .runtime import Runtime
from .sites import Sites

MOST_SHOWN = 200_000  # characters of each output stream
_SIMULATED_ARCH = "sm_90a"
_CLOCKS = re.compile(r"clock|clock_gettime|gettimeofday|omp_get_wtime|_ZNSt6chrono.*nowEv")


@dataclass(repr=False)
class Run:
    """What a program did. `returncode` is minus the signal's number if one ended it."""

    stdout: str
    stderr: str
    returncode: int
    findings: list[Finding]
    notes: list[str]
    is_simulated: bool
    was_stopped: bool  # by the workbench, as a note explains
    log: list[Entry] = field(default_factory=list)  # empty on a GPU

    def __repr__(self) -> str:
        ending = "was stopped" if self.was_stopped else f"exited with status {self.returncode}"
        checked = f", with {counted(len(self.findings), 'finding')}" * (self.is_simulated or bool(self.findings))
        return f"The program ran {'in the simulator' if self.is_simulated else 'on the GPU'} and {ending}{checked}."


def run(
    source: Source,
    args: Sequence[Any] = (),
    *,
    options: Sequence[str] | str = (),
    input: str | bytes | None = None,
    timeout: float | None = None,
    quiet: bool = False,
) -> Run:
    """Build and run a program with `main()`: its text, a path, or a list of paths.

    `options` are nvcc's flags, `input` is its standard input, and `timeout` the seconds that it may run. Unless
    `quiet`, its output is printed as it comes, and then any findings. What it does wrong never raises.
    """
    if isinstance(args, str | bytes) or not isinstance(args, Sequence) or any("\0" in str(each) for each in args):
        raise ArgumentError(f'wb.run: args must be a list of words, such as ["--size", 256], not {args!r:.80}.')
    if not isinstance(input, str | bytes | None):
        raise ArgumentError(f"wb.run: input must be text or bytes, not {type(input).__name__}.")
    if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
        raise ArgumentError(f"wb.run: timeout is {timeout!r}. Use a positive number of seconds, or None.")
    with tempfile.TemporaryFile() as stdin:
        stdin.write(input.encode() if isinstance(input, str) else input or b"")
        stdin.seek(0)
        recipe = recipe_of(source, options, kept_headers)
        return execute(recipe, args, stdin, most_shown=0 if quiet else MOST_SHOWN, timeout=timeout)


def execute(
    recipe: Recipe,
    args: Sequence[Any] = (),
    stdin: IO[bytes] | int | None = subprocess.DEVNULL,
    most_shown: float = MOST_SHOWN,
    timeout: float | None = None,
    budget: Deadline | None = None,
    shows_remarks: bool = True,
) -> Run:
    """`timeout` is for the run alone, and `budget` for the build and the run together. Stopped leaves a late build."""
    toolkit, card = toolkits.find(), settings.active_gpu()
    say = tell if most_shown else lambda _: None
    try:
        with tempfile.TemporaryDirectory(prefix="workbench-") as folder, ExitStack() as stack:
            built, reason = _build(recipe, toolkit, card, Path(folder), budget or Deadline())
            report = Report(built.texts, list(recipe.sources), say)
            for remark in filter(None, [*(built.remarks if shows_remarks else ()), reason]):
                report.tell(remark)
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "errors": "replace"}
            addr2line = stack.enter_context(started(["addr2line", "-aifCe", str(built.path)], stderr=subprocess.DEVNULL, **pipes))
            outputs = Output("stdout", most_shown), Output("stderr", most_shown)
            sites, runtime, stop = Sites(addr2line, built.texts), None, ""
            with running([str(built.path), *map(str, args)], stdin, outputs, budget or Deadline(timeout)) as child:
                if built.target.stubs:
                    runtime = Runtime(child, sites, report, built, settings.current())

                def answer(request: Request) -> int:
                    site = sites.site(request.name, request.frames, child.code)
                    if runtime is None:
                        report.add(signals.crash(report, site, *request.words[:4], on_gpu=True))
                        return signals.CRASH
                    with runtime.serving(request, site):
                        return signals.judge(runtime, *request.words[:4]) if request.name == "signal" else calls.answer(runtime)

                try:
                    child.serve(answer)
                except Stopped as error:
                    stop = str(error)
    except KeyboardInterrupt as error:
        hide_traceback(error, "The program was stopped.")
        raise
    status = -signal.SIGKILL if stop else child.process.returncode
    if runtime and stop:
        outputs[0].add("".join(text for _, text in runtime.printed).encode())
    for note in _closing_notes(runtime, outputs, status, stop, bool(report.findings())):
        report.note(note)
    report.close()
    texts = [*(f"\n{finding.message}\n" for finding in report.findings()), *report.untold()]
    if texts:
        say("\n".join(texts).replace("\n\n\n", "\n\n").rstrip())
    return Run(outputs[0].text, outputs[1].text, status, report.findings(), list(report.notes), bool(runtime), bool(stop), report.log)


def _build(
    recipe: Recipe, toolkit: Toolkit, card: Card | None, folder: Path, deadline: Deadline
) -> tuple[Executable, str]:
    """For the GPU if it can run the program. If not, the text says why."""
    reason, failure = "", None
    if card:
        try:
            target = _gpu_target(recipe, toolkit, card)
            built = build(recipe, toolkit, target, folder, deadline)
            code = built.path.read_bytes().decode("latin-1")
            if arch_number(card.arch) >= 90 or not any("CUTE_ARCH" in text for text in dead_ends(code)):
                return built, ""
            reason = f"it uses instructions that {card.arch} lacks"
        except NotForThisGpu as error:
            reason = str(error)
        except CompileError as error:
            if recipe.arch or target.arch == _SIMULATED_ARCH:
                raise
            reason, failure = f"it does not compile for {card.arch}", error
    arch = recipe.arch or _SIMULATED_ARCH
    target = Target(arch, arch, calls.stubs)
    try:
        built = build(recipe, toolkit, target, folder, deadline)
    except CompileError as error:
        raise failure or error from None
    return built, reason and f"The program is simulated, because {reason}."


def _gpu_target(recipe: Recipe, toolkit: Toolkit, card: Card) -> Target:
    number, driver = arch_number(card.arch), discovery.driver_version()[0]
    if driver < toolkit.major:
        raise NotForThisGpu(f"nvcc is version {toolkit.major}, and the driver supports only CUDA {driver}")
    if number < min(toolkit.archs):
        raise NotForThisGpu(f"nvcc {toolkit.major} cannot compile for {card.arch}")
    if recipe.arch and not runs_on(recipe.arch, card.arch):
        raise NotForThisGpu(f"it is built for {recipe.arch}, and the GPU is {card.arch}")
    if number not in toolkit.archs:  # the driver compiles the PTX
        return Target(recipe.arch or f"sm_{max(each for each in toolkit.archs if each < number)}", None)
    arch = recipe.arch or card.arch + "a" * (number >= 90)
    return Target(arch, arch if arch_number(arch) == number else card.arch)


def _closing_notes(runtime: Runtime | None, outputs: Sequence[Output], status: int, stop: str, has_findings: bool) -> list[str]:
    notes = [stop]
    for output in outputs:
        if output.length > (most := min(output.most_shown or math.inf, MOST_KEPT)):
            notes.append(f"The program's {output.name} was cut after {most:,} of {output.length:,} characters.")
    if status == -signal.SIGKILL and not stop:
        notes.append("The program was killed, perhaps because memory ran out.")
    elif status and not stop and not (status < 0 and has_findings):
        notes.append(f"The program exited with status {status}.")
    if runtime and not stop:
        if any(map(_CLOCKS.fullmatch, runtime.built.imports)) and any(each.kind == "launch" for each in runtime.report.log):
            notes.append(TIMES_NOTE)
        if runtime.printed and status >= 0:
            operation = runtime.printed[0][0]
            notes.append(
                f"{operation.subject} ({operation.site}) called printf, but the program ended without waiting for it, "
                "so the text is lost, as on a GPU. Call cudaDeviceSynchronize() before the end."
            )
        if status == 0 and (leaks := list(runtime.memory.live)):
            named = list(dict.fromkeys(f"{each.name} ({each.origin.site})" for each in leaks))
            named[4:] = [f"{len(named) - 4} more"] * (len(named) > 4)
            notes.append(f"Never freed: {listed(named)}, with {counted(sum(each.size for each in leaks), 'byte')} in all.")
    return list(filter(None, notes))
