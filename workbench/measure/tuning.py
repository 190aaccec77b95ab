"""`wb.tune`: trying every combination of a kernel's parameters, to find the fastest that is right."""

import inspect
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..analysis.comparing.comparison import compare
from ..api import settings
from ..api.build import definition_of
from ..api.kernel import Kernel, Launch
from ..api.progress import progress_bar
from ..devices import choice
from ..devices.call import Call
from ..devices.cuda import faults, streams
from ..devices.cuda.staging import Staged
from ..devices.simulated import SIMULATOR
from ..display import Displayable
from ..errors import ArgumentError, CompileError, KernelError, KernelWarning, LaunchError, Unsupported, WorkbenchError
from . import stopwatch
from .profiling.profile import Profile, estimate_call
from .profiling.rates import DEFAULT, rates_of
from .timing import Timing, rounded, table, time_staged

_TIE = 0.01  # results closer than this fraction, or than their spreads, are not told apart
_REFUSALS = {
    CompileError: "does not compile",
    LaunchError: "cannot launch",
    ArgumentError: "cannot take the arguments",
    Unsupported: "cannot be simulated",
}


@dataclass(frozen=True, repr=False)
class Candidate:
    """One combination: with a `timing` on a GPU, `counters` and a `profile` without, or the `reason` that it lost."""

    parameters: dict[str, Any]
    launch: Launch | None = None
    timing: Timing | None = None
    counters: Mapping[str, int] | None = None
    reason: str | None = None
    profile: Profile | None = None

    def __repr__(self) -> str:
        return f"{self._label}: {self.reason or ', '.join(self._figures)}"

    @property
    def _label(self) -> str:
        return ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in self.parameters.items())

    @property
    def _cost(self) -> float:
        if self.timing:
            return self.timing.median_ms
        return self.profile.estimated_ms if self.profile else (self.counters or {})["warp_instructions"]

    @property
    def _spread(self) -> float:
        return self.timing.spread_ms if self.timing else 0.0

    @property
    def _figures(self) -> list[str]:
        if self.timing:
            return self.timing._figures()
        return [f"about {rounded(self._cost, 4)} ms" if self.profile else f"{self._cost:,} warp instructions"]


class Tuning(Displayable):
    """The `best` parameters and their `launch`, the parameters that `ties` with them, and all `results`, best first."""

    _view = "timings:tuning"

    def __init__(self, kernel: str, candidates: Sequence[Candidate], notes: Sequence[str]) -> None:
        self._kernel, self._notes = kernel, notes
        self._ranked = sorted((each for each in candidates if not each.reason), key=lambda each: each._cost)
        self._rejected = [each for each in candidates if each.reason]
        if not self._ranked:
            raise WorkbenchError("\n".join([f"wb.tune: no candidate for {kernel} can win.", *self._rejections]))
        self.results = self._ranked + self._rejected
        winner, *others = self._ranked
        self.best, self.launch = winner.parameters, winner.launch
        self._tied = [each for each in others if _are_tied(winner, each)]
        self.ties = [each.parameters for each in self._tied]

    def __repr__(self) -> str:
        ranking = table([[each._label, *each._figures] for each in self._ranked])
        rejections = ["Rejected:", *self._rejections] if self._rejected else []
        return "\n".join([self._heading, *self._notes, *rejections, self._method, *ranking, self._verdict])

    @property
    def _heading(self) -> str:
        return f"Tuning {self._kernel}: {len(self._ranked)} of {len(self.results)} candidates are right"

    @property
    def _rejections(self) -> list[str]:
        return [f"  {each!r}" for each in self._rejected]

    @property
    def _method(self) -> str:
        if timing := self._ranked[0].timing:
            return f"Ranked by GPU time on {timing.device}."
        if not (best := self._ranked[0].profile):
            return (
                "Ranked by instructions, not time: an estimate needs the machine code, and kernel.sass has none here."
            )
        is_tiny = best._is_mostly_overhead
        return (
            f"Ranked by estimated time on the {DEFAULT}, since no GPU ran them. Estimates within 15% of each other may "
            "be in the wrong order." + " At this size most of each is the launch's own overhead." * is_tiny
        )

    @property
    def _verdict(self) -> str:
        ties = f" It ties with {'; '.join(each._label for each in self._tied)}." if self._tied else ""
        return f"Best: {self._ranked[0]._label}.{ties}"


def tune(
    kernel: Kernel,
    space: Mapping[str, Iterable[Any]],
    launch: Callable[..., Any] | tuple[Any, ...],
    args: Sequence[Any] | Mapping[str, Any] | Callable[..., Any],
    expected: Mapping[str, Any],
    *,
    restrictions: Callable[..., Any] | Sequence[Callable[..., Any]] = (),
    rtol: float | None = None,
    atol: float | None = None,
) -> Tuning:
    """Try each combination in `space`, check it against `expected`, and rank those that are right.

    A name in `space` is a template parameter, a macro or a constant at file scope. `launch` gives (grid, block) or
    (grid, block, shared_bytes). It, each of the `restrictions`, and `args` if that is a function, get the parameters
    that they name. `expected` holds the right value of each output, by parameter name. The arrays in `args` are left
    as they were.
    """
    if not isinstance(kernel, Kernel):
        raise ArgumentError("wb.tune: give the kernel itself, with no grid or block: wb.tune(saxpy, ...).")
    if not isinstance(expected, Mapping) or not expected:
        raise ArgumentError('wb.tune: expected must give the right outputs by parameter name, as in {"y": 2 * x}.')
    everything = _combinations(space)
    rules = list(restrictions) if isinstance(restrictions, list | tuple) else [restrictions]
    if not all(map(callable, rules)):
        raise ArgumentError("wb.tune: a restriction is a function, as in lambda BLOCK, ITEMS: BLOCK * ITEMS <= 2048.")
    allowed = [each for each in everything if all(_given(rule, each, "a restriction") for rule in rules)]
    if not allowed:
        raise ArgumentError(f"wb.tune: the restrictions rule out all {len(everything)} combinations.")
    compiled_in = [name for name in space if _may_use(kernel, name)]
    asked_for = {name for each in (launch, args) if callable(each) for name in _names_taken(each, space)}
    unused = [name for name in space if name not in {*compiled_in, *asked_for}]
    notes = [f"Nothing uses {name}: it is no macro, constant or template parameter, nor launch's." for name in unused]
    if left_out := len(everything) - len(allowed):
        notes.append(f"The restrictions left out {left_out} more.")
    trial = _Trial(kernel, compiled_in, launch, args, expected, {"rtol": rtol, "atol": atol})
    settings.announce_backend()
    with progress_bar(allowed, desc=f"Tuning {kernel._name}", unit="candidate") as combinations:
        return Tuning(kernel._name, [trial.run(each) for each in combinations], notes)


class _Rejection(Exception):
    """Why a candidate that ran cannot win."""


@dataclass
class _Trial:
    """What every candidate is put through."""

    kernel: Kernel
    compiled_in: Sequence[str]
    launch: Any
    args: Any
    expected: Mapping[str, Any]
    tolerances: Mapping[str, Any]
    variants: dict[str, Kernel] = field(default_factory=dict)  # shared by candidates that differ only in their launch

    def run(self, parameters: dict[str, Any]) -> Candidate:
        shape, args = _given(self.launch, parameters, "launch"), _given(self.args, parameters, "args")
        if not isinstance(shape, tuple | list) or not 2 <= len(shape) <= 3:
            raise ArgumentError(f"wb.tune: launch gave {shape!r}, not (grid, block) or (grid, block, shared_bytes).")
        if not isinstance(args, tuple | list | Mapping):
            raise ArgumentError("wb.tune: args must be a tuple of the kernel's arguments, or a dict of them by name.")
        args, by_name = ((), args) if isinstance(args, Mapping) else (args, {})
        try:
            launch = self._variant(parameters)[tuple(shape)]
            call = launch._whole_call(args, by_name)
        except (CompileError, LaunchError, ArgumentError) as error:
            return Candidate(parameters, reason=_refusal(error))
        self._require_outputs(call)
        try:
            if 0 in launch.grid:
                raise _Rejection("cannot launch: the grid is empty")
            if choice.device_for(call) is SIMULATOR:
                counters, profile = self._count(launch, args, by_name), None
                with suppress(Unsupported):  # as on a Mac, which has no nvdisasm
                    profile = estimate_call(call, rates_of(DEFAULT))
                return Candidate(parameters, launch, counters=counters, profile=profile)
            return Candidate(parameters, launch, timing=self._time(launch, call, args, by_name))
        except _Rejection as rejection:
            return Candidate(parameters, reason=str(rejection))
        except (LaunchError, Unsupported) as error:
            return Candidate(parameters, reason=_refusal(error))
        except KernelError as error:  # on the GPU itself, after which nothing more can run
            raise KernelError(f"wb.tune stopped at {Candidate(parameters)._label}.\n{error}", error.findings) from None

    def _variant(self, parameters: Mapping[str, Any]) -> Kernel:
        values = {name: parameters[name] for name in self.compiled_in}
        if (key := repr(values)) not in self.variants:
            self.variants[key] = self.kernel._variant(values)
        return self.variants[key]

    def _require_outputs(self, call: Call) -> None:
        outputs = [each.name for each in call.packed.references if not each.const]
        for name in self.expected.keys() - {*outputs}:
            raise ArgumentError(
                f"wb.tune: expected names {name!r}, but the outputs of {call.name} are: {', '.join(outputs) or 'none'}."
            )

    def _count(self, launch: Launch, args: Sequence[Any], by_name: Mapping[str, Any]) -> Mapping[str, int]:
        trace = launch.trace(*args, **by_name)
        if trace.findings:
            raise _rejection_for(trace.findings[0])
        if not trace.complete:
            raise _Rejection(f"did not finish: {trace.notes[0]}")
        self._compare(trace.arrays)
        return trace.counters

    def _time(self, launch: Launch, call: Call, args: Sequence[Any], by_name: Mapping[str, Any]) -> Timing:
        try:
            with settings.use(check="always"), warnings.catch_warnings():
                warnings.simplefilter("error", KernelWarning)
                staged = launch._stage(*args, **by_name)
        except (KernelError, KernelWarning) as found:
            raise (_rejection_for(found.findings[0]) if found.findings else found) from None
        self._compare(self._results(staged, call))
        return time_staged(repr(launch), staged)

    def _results(self, staged: Staged, call: Call) -> dict[str, np.ndarray]:
        """Run once on the GPU, and fetch the outputs that are to be compared."""
        outputs = [each for each in call.packed.references if not each.const]
        results = {}
        with (
            faults.explained(call.name),
            streams.on_device(staged.device),
            stopwatch.preserved(staged.outputs, staged.stream),
        ):
            staged.fire()
            staged.wait()
            for reference, (address, size) in zip(outputs, staged.outputs):
                if reference.name in self.expected:
                    result = results[reference.name] = np.empty(reference.view.shape, reference.view.dtype)
                    choice.gpu(staged.device).copy(result, address, size)
        return results

    def _compare(self, results: Mapping[str, np.ndarray]) -> None:
        for name, values in self.expected.items():
            if not (comparison := compare(results[name], values, **self.tolerances)):
                raise _Rejection(f"wrong result in {name}: {_first_line(comparison)}")


def _combinations(space: Any) -> list[dict[str, Any]]:
    if not isinstance(space, Mapping) or not space:
        raise ArgumentError('wb.tune: space must list the values of each parameter, as in {"BLOCK": [128, 256]}.')
    choices = []
    for name, values in space.items():
        if not (isinstance(name, str) and name.isidentifier()):
            raise ArgumentError(f"wb.tune: {name!r} cannot be the name of a macro or a template parameter.")
        if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
            raise ArgumentError(f"wb.tune: space[{name!r}] must be a list with at least one value, not {values!r}.")
        choices.append([value.item() if isinstance(value, np.generic) else value for value in values])
    return [dict(zip(space, values)) for values in itertools.product(*choices)]


def _may_use(kernel: Kernel, name: str) -> bool:
    """Whether the kernel could depend on `name`. A variable of that name does not count: a macro would break it."""
    recipe = kernel._build.recipe
    if re.search(rf"^\s*#.*\b{name}\b", recipe.source, re.MULTILINE) or definition_of(name).search(recipe.source):
        return True
    if recipe.takes_flag(name) or any(name in each.template_parameters for each in kernel._declarations):
        return True
    return name.isupper() and re.search(r"#\s*include", recipe.source) is not None  # it could be in a header


def _names_taken(function: Callable[..., Any], names: Iterable[str]) -> list[str]:
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in names if takes_all or name in parameters]


def _given(function: Any, parameters: Mapping[str, Any], role: str) -> Any:
    """What `function` returns for the parameters that it names; or itself, if it is a constant."""
    if not callable(function):
        return function
    taken = {name: parameters[name] for name in _names_taken(function, parameters)}
    try:
        inspect.signature(function).bind(**taken)
    except TypeError as error:
        raise ArgumentError(f"wb.tune: {role} can only take {', '.join(parameters)} ({error}).") from None
    return function(**taken)


def _are_tied(winner: Candidate, other: Candidate) -> bool:
    return other._cost - winner._cost <= max(_TIE * winner._cost, winner._spread + other._spread)


def _refusal(error: WorkbenchError) -> str:
    return f"{next(words for kind, words in _REFUSALS.items() if isinstance(error, kind))}: {_first_line(error)}"


def _rejection_for(finding: Any) -> _Rejection:
    return _Rejection(f"{finding.kind}: {_first_line(finding)}")


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]
