"""`wb.run`: build a whole program, run it on a GPU or in the simulator, and report on it."""

import math
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..analysis.phrases import counted, listed
from ..api import settings
from ..api.build import kept_headers
from ..compiler.architectures import dead_ends
from ..compiler.options import arch_number, runs_on
from ..devices.cuda import discovery
from ..devices.facts import Card
from ..display import Displayable, tell
from ..errors import ArgumentError, CompileError, Finding, hide_traceback
from . import calls, signals
from .building import toolkit as toolkits
from .building.executable import Executable, NotForThisGpu, Target, build
from .building.recipe import Recipe, Source, recipe_of
from .building.toolkit import Toolkit
from .calls.streams import TIMES_NOTE
from .child import MOST_KEPT, Child, Output, Request, running
from .processes import Deadline, Stopped
from .report import Entry, Report
from .runtime import Runtime
from .sites import Sites, sites_of

if TYPE_CHECKING:
    from ..analysis.trace import Trace

MOST_SHOWN = 200_000  # characters of each output stream
_SIMULATED_ARCH = "sm_90a"
_CLOCKS = re.compile(r"clock|clock_gettime|gettimeofday|omp_get_wtime|_ZNSt6chrono.*nowEv")


@dataclass(repr=False)
class Run(Displayable):
    """What a program did. `returncode` is minus the signal's number if one ended it."""

    _view = "runs:picture"

    stdout: str
    stderr: str
    returncode: int
    findings: list[Finding]
    notes: list[str]
    is_simulated: bool
    was_stopped: bool  # by the workbench, as a note explains
    log: list[Entry] = field(default_factory=list)  # empty on a GPU

    @property
    def traces(self) -> "list[Trace]":
        """One for each launch, if it ran inside `wb.tracing()` or with --trace."""
        return [entry.trace for entry in self.log if entry.trace]

    def __repr__(self) -> str:
        ending = "was stopped" if self.was_stopped else f"exited with status {self.returncode}"
        checked = f", with {counted(len(self.findings), 'finding') if self.findings else 'no findings'}" * (
            self.is_simulated or bool(self.findings)
        )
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
) -> Run:
    """`timeout` is for the run alone. `budget` is for the build as well, which raises Stopped if it is late."""
    toolkit, card = toolkits.find(), settings.active_gpu()
    try:
        with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
            built, reason = _build(recipe, toolkit, card, Path(folder), budget or Deadline())
            outputs = Output("stdout", most_shown), Output("stderr", most_shown)
            command, deadline = [str(built.path), *map(str, args)], budget or Deadline(timeout)
            with sites_of(built) as sites, running(command, stdin, outputs, deadline) as child:
                report = Report(sites, tell if most_shown else lambda _: None)
                for remark in filter(None, [*built.remarks, reason]):
                    report.tell(remark)
                runtime = Runtime(child, sites, report, built, settings.current()) if built.target.stubs else None
                stop = _serve(child, sites, report, runtime)
    except KeyboardInterrupt as error:
        hide_traceback(error, "The program was stopped.")
        raise
    status = -signal.SIGKILL if stop else child.process.returncode
    if runtime and stop:
        outputs[0].add("".join(text for _, text in runtime.printed).encode())
    notes = [stop or _ending(status, report), *map(_cut, outputs), *(_oversights(runtime, status) if runtime else ())]
    if runtime:
        runtime.close()
    for note in filter(None, notes):
        report.note(note)
    findings, (stdout, stderr) = report.close(), (output.text for output in outputs)
    return Run(stdout, stderr, status, findings, list(report.notes), bool(runtime), bool(stop), report.log)


def _serve(child: Child, sites: Sites, report: Report, runtime: Runtime | None) -> str:
    """Until the program ends. If it has to be stopped, the text says why."""

    def answer(request: Request) -> int:
        site = sites.site(request.name, request.frames, child.code)
        if runtime is None:  # on a GPU, it asks nothing unless it crashes
            report.add(signals.crash(report, site, signals.Signal(*request.words[:4]), on_gpu=True))
            return signals.CRASH
        with runtime.serving(request, site):
            if request.name == "signal":
                return signals.judge(runtime, signals.Signal(*request.words[:4]))
            return calls.answer(runtime)

    try:
        child.serve(answer)
    except Stopped as error:
        return str(error)
    except MemoryError:
        return "The program was stopped, as there is too little memory to simulate it. Use smaller sizes."
    return ""


def _build(
    recipe: Recipe, toolkit: Toolkit, card: Card | None, folder: Path, deadline: Deadline
) -> tuple[Executable, str]:
    """For the GPU if it can run the program. If not, the text says why."""
    reason, failure = "", None
    if recipe.arch and arch_number(recipe.arch) < min(toolkit.archs):  # from an old course's flags
        recipe = replace(recipe, arch=f"sm_{min(toolkit.archs)}")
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


def _ending(status: int, report: Report) -> str:
    if status == -signal.SIGKILL:
        return "The program was killed, perhaps because memory ran out."
    return f"The program was ended by signal {-status}." if status < 0 and not report.findings() else ""


def _cut(output: Output) -> str:
    most = min(output.most_shown or math.inf, MOST_KEPT)
    is_cut = output.length > most and output.most_shown < math.inf
    return f"The program's {output.name} was cut after {most:,} of {output.length:,} characters." * is_cut


def _oversights(runtime: Runtime, status: int) -> Iterator[str]:
    if any(map(_CLOCKS.fullmatch, runtime.built.imports)) and any(each.kind == "launch" for each in runtime.report.log):
        yield TIMES_NOTE
    if runtime.printed and status >= 0:
        operation, _ = runtime.printed[0]
        yield (
            f"{operation.subject} ({operation.site}) called printf, but the program ended without waiting for it, "
            "so the text is lost, as on a GPU. Call cudaDeviceSynchronize() before the end."
        )
    if status == 0 and not runtime.fault and (leaks := list(runtime.memory.live)):
        named = list(dict.fromkeys(f"{each.name} ({each.origin.site})" for each in leaks))
        named[4:] = [f"{len(named) - 4} more"] * (len(named) > 4)
        yield f"Never freed: {listed(named)}, with {counted(sum(each.size for each in leaks), 'byte')} in all."
