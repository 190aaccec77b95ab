"""`Kernel` and `Launch`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from ..arguments import binding, geometry
from ..arguments.geometry import Geometry
from ..compiler import CompiledKernel
from ..devices.call import Call, FastPath, Settings
from ..devices.choice import device_for
from ..devices.cuda import streams
from ..devices.cuda.device import CudaDevice
from ..devices.cuda.staging import Staged
from ..devices.simulated import SIMULATOR
from ..devices.state import ONE_AT_A_TIME
from ..errors import ArgumentError, CompileError, LaunchError, WorkbenchError
from ..simulator.job import Dim3
from . import settings
from .build import Build
from .inspection import Ptx, Resources, Sass, Signature, annotated_ptx, annotated_sass, heading, resources_of
from .progress import Progress

if TYPE_CHECKING:
    from ..analysis.trace import Trace
    from ..measure.profiling.profile import Profile

_CUPY_FORM = ("grid", "block", "args", "shared_mem", "stream")
_MOST_PLANS = 256


@dataclass(slots=True)
class _Plan(FastPath):
    """What `kernel[...]` means, kept so that writing it again in a loop costs nothing."""

    geometry: Geometry
    stream: int | None = None
    stream_owner: Any = None  # keeps the handle valid
    blocks: tuple[int, ...] | None = None
    edited_headers: Sequence[str] = ()  # its build's own list, since an edit outdates the repeat

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts without the fast path, and without the stream, which is of this process alone."""
        return _Plan, (self.geometry, None, None, self.blocks)


class Kernel:
    """A `__global__` function, with all its overloads and instantiations. `kernel[grid, block](*args)` runs it."""

    def __init__(self, build: Build, name: str, template_arguments: Sequence[Any] = ()) -> None:
        self._name, self._template_arguments = name, tuple(template_arguments)
        self._plans: dict[Hashable, _Plan] = {}
        self._take_from(build.current())

    def _take_from(self, build: Build) -> None:
        self._deduces = build.unit.needs_arguments(self._name, self._template_arguments)
        self._declarations = build.unit.declarations.get(build.unit.find(self._name) or self._name, [])
        self._fixed: dict[str, CompiledKernel] = {}  # by architecture, if it does not depend on the arguments
        self._build = build

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}

    __iter__ = None  # or Python would iterate through __getitem__

    def __getitem__(self, configuration: Any) -> "Launch":
        """`kernel[grid, block, shared_bytes, stream]`, as between CUDA's `<<<` and `>>>`."""
        try:
            return Launch(self, self._plans[configuration])
        except (KeyError, TypeError):
            pass
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise LaunchError(
                f"{self._name}: give a grid and a block, as in {self._name}[4, 256] or {self._name}[(8, 8), (16, 16)], "
                "and then if you need them the shared bytes and a stream. Template arguments go in .specialize(...)."
            )
        shape = geometry.configure(self._name, *configuration[:3])
        return self._plan(configuration, shape, *configuration[3:])

    def over(self, extent: Any, block: Any = None, shared_bytes: int = 0, stream: Any = None) -> "Launch":
        """A launch with enough blocks to give each element of `extent` a thread. Both are x first."""
        key = (Kernel.over, extent, block, shared_bytes, stream)
        try:
            return Launch(self, self._plans[key])
        except (KeyError, TypeError):
            pass
        return self._plan(key, geometry.cover(self._name, extent, block, shared_bytes), stream)

    def __call__(self, *args: Any, **by_name: Any) -> None:
        """CuPy's form: `kernel(grid, block, args, shared_mem=0, stream=None)`."""
        launch, arguments = self._from_cupy_form(args, by_name)
        launch(*arguments)

    def specialize(self, *template_arguments: Any) -> "Kernel":
        """The kernel with its first template arguments given: C++ text, numbers or NumPy types."""
        return Kernel(self._build, self._name, self._template_arguments + template_arguments)._checked()

    @property
    def signature(self) -> Signature:
        """The names, types and byte layout of the parameters."""
        return Signature(self._the_one("signature"))

    @property
    def ptx(self) -> Ptx:
        """The PTX, beside the source lines that it comes from."""
        return annotated_ptx(self._the_one("ptx"), self._build.unit.source)

    @property
    def sass(self) -> Sass:
        """The machine code, beside the source lines that it comes from."""
        return annotated_sass(self._the_one("sass"), self._build.unit.source)

    @property
    def resources(self) -> Resources:
        """Registers, shared memory and spills, and the occupancy that they allow."""
        return resources_of(self._build, self._the_one("resources"))

    def __repr__(self) -> str:
        declared = "\n".join(map(heading, self._declarations)) or self._name
        given = ", ".join(filter(None, [self._name.partition("<")[2][:-1], *map(_spelled, self._template_arguments)]))
        return f"{declared}, with <{given}>" if given and self._declarations else declared

    @property
    def _template_parameters(self) -> tuple[str, ...]:
        return max((each.template_parameters for each in self._declarations), key=len, default=())

    def _checked(self) -> "Kernel":
        """Instantiate now if every template argument is given, so that an error shows where it was made."""
        if "<" in self._name or len(self._template_arguments) >= len(self._template_parameters):
            self._compiled()
        return self

    def _compiled(self) -> CompiledKernel | None:
        """The compiled kernel, unless it takes a launch's arguments to choose one."""
        if self._build.edited_headers:
            self._take_from(self._build.current())
        if self._deduces:
            return None
        if (target := self._build.recipe.target) not in self._fixed:
            self._fixed[target] = self._build.resolve(self._name, self._template_arguments)
        return self._fixed[target]

    def _the_one(self, attribute: str) -> CompiledKernel:
        if (compiled := self._compiled()) is not None:
            return compiled
        if not any(declaration.is_template for declaration in self._declarations):
            entries = [each.kernel for each in self._declarations if each.kernel]
            choices = "".join(f'\n  module["{each.entry}"]  # {Signature(each).heading}' for each in entries)
            raise CompileError(f"{self._name} is overloaded, so it has no one .{attribute}. Choose:{choices}")
        names = ", ".join(self._template_parameters)
        raise CompileError(
            f"{self._name} is a template, so .{attribute} depends on its arguments ({names}). "
            f'Give them first, as in {self._name.rpartition("::")[2]}.specialize("float").{attribute}.'
        )

    def _from_cupy_form(self, args: Sequence[Any], by_name: Mapping[str, Any]) -> tuple["Launch", Sequence[Any]]:
        if len(args) == 3 and type(args[2]) is tuple and not by_name:  # the usual case, kept quick
            return self[args[:2]], args[2]
        form = {"shared_mem": 0, "stream": None, **dict(zip(_CUPY_FORM, args)), **by_name}
        if len(args) > 4 or form.keys() != {*_CUPY_FORM} or not isinstance(form["args"], tuple | list):
            raise LaunchError(
                f"{self._name} needs a grid and a block before its arguments: {self._name}[grid, block](...), or "
                f"{self._name}.over(n)(...), or as in CuPy {self._name}(grid, block, (x, y, ...))."
            )
        return self[form["grid"], form["block"], form["shared_mem"], form["stream"]], form["args"]

    def _plan(self, key: Any, shape: Geometry, stream: Any = None, blocks: tuple[int, ...] | None = None) -> "Launch":
        plan = _Plan(shape, streams.handle_of(self._name, stream), stream, blocks)
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        try:
            self._plans[key] = plan
        except TypeError:
            pass  # a list or an array is no key
        return Launch(self, plan)

    def _bind(self, plan: _Plan, args: Sequence[Any], by_name: Mapping[str, Any]) -> Call:
        try:
            compiled = self._compiled()
            if compiled is None:
                names, args = binding.fit_declaration(self._declarations, args, by_name)
                compiled, by_name = self._deduce(names, args), {}
            packed = binding.pack(compiled, args, by_name, binding.defaults_of(self._declarations))
        except ArgumentError as error:
            raise ArgumentError(f"{self._name}: {error}") from None
        name = compiled.name if self._name == compiled.entry else self._name
        return Call(
            name, self._build.state, compiled, plan.geometry, packed, settings.current(), plan.stream, plan.blocks
        )

    def _deduce(self, names: Sequence[str], values: Sequence[Any]) -> CompiledKernel:
        try:
            arguments = tuple(map(binding.for_deduction, names, values))
            return self._build.resolve(self._name, self._template_arguments, arguments)
        except CompileError as error:
            if lists := [name for name, value in zip(names, values) if isinstance(value, list)]:
                raise CompileError(f"{error}\n{lists[0]} is a list. Only a `T**` takes one, of arrays.") from None
            raise

    def _variant(self, values: Mapping[str, Any]) -> "Kernel":
        """This kernel with other template arguments and, for names that are none of those, other macros."""
        open_names = self._template_parameters[len(self._template_arguments) :] if "<" not in self._name else ()
        given = [name for name in open_names if name in values]
        if skipped := [name for name in open_names[: len(given)] if name not in values]:
            raise ArgumentError(
                f"{self._name}: template parameter {skipped[0]} comes before {given[-1]}, so it needs a value too. "
                f"List one, or fix it with {self._name}.specialize(...)."
            )
        build, macros = self._build.current(), {name: value for name, value in values.items() if name not in given}
        if macros:
            original, build = build, Build(build.recipe.with_values(macros))
            build.state.variables = original.state.variables.copy()
        return Kernel(build, self._name, self._template_arguments + tuple(values[name] for name in given))._checked()


class Launch:
    """A kernel with its grid and block. Call it with the kernel's arguments to run it."""

    __slots__ = ("_kernel", "_plan", "__weakref__")

    def __init__(self, kernel: Kernel, plan: _Plan) -> None:
        self._kernel = kernel
        self._plan = plan

    @property
    def grid(self) -> Dim3:
        return self._plan.geometry.grid

    @property
    def block(self) -> Dim3:
        return self._plan.geometry.block

    @property
    def shared_bytes(self) -> int:
        return self._plan.geometry.shared_bytes

    def __call__(self, /, *args: Any, **by_name: Any) -> None:
        plan = self._plan
        if plan.settings == settings.current() and not plan.edited_headers:
            if plan.repeat(_merged(plan.keywords, args, by_name) if by_name else args):
                return
        with ONE_AT_A_TIME:
            call = self._whole_call(args, by_name)
            try:
                self._run(call)
            except BaseException:  # here, since Ctrl-C can come until the last moment
                call.take_back()
                raise

    def trace(self, /, *args: Any, **by_name: Any) -> "Trace":
        """Run in the simulator, on copies of the arrays, and report faults, counters and every access."""
        with ONE_AT_A_TIME:
            call = self._kernel._bind(self._plan, args, by_name)
            with Progress(call.name) as call.progress:
                return SIMULATOR.trace(call)

    def profile(self, /, *args: Any, gpu: str | PathLike[str] | None = None, **by_name: Any) -> "Profile":
        """The estimated time on a GPU, and its causes. It simulates a sample of the blocks, on copies.

        `gpu` is "H200", "H100", or a file from `python -m workbench calibrate`. With a GPU it is also timed there.
        """
        from ..measure.profiling.profile import profile  # up the layers, by leave of pyproject.toml

        return profile(self, args, by_name, gpu)

    def only(self, blocks: Any) -> "Launch":
        """Limit a trace to some blocks: a linear index (negative from the end), an (x, y, z), or a list of these."""
        plan = self._plan
        chosen = geometry.linear_blocks(self._kernel._name, blocks, plan.geometry.grid)
        return Launch(self._kernel, _Plan(plan.geometry, plan.stream, plan.stream_owner, chosen))

    def clustered(self, dims: Any) -> "Launch":
        """The launch with its blocks in clusters of this shape, x first. `__cluster_dims__` needs nothing."""
        kernel, plan = self._kernel, self._plan
        shape = geometry.clustered(kernel._name, plan.geometry, dims)
        key = (Launch.clustered, shape, plan.stream, plan.blocks)
        if known := kernel._plans.get(key):
            return Launch(kernel, known)
        return kernel._plan(key, shape, plan.stream_owner, plan.blocks)

    def __repr__(self) -> str:
        only = "" if self._plan.blocks is None else f".only({list(self._plan.blocks)})"
        return f"{self._kernel._name}{self._plan.geometry}{only}"

    def _run(self, call: Call) -> None:
        if 0 in self.grid:
            return
        settings.announce_backend()
        device = device_for(call)
        if observer := settings.own.observer:
            observer(call, device)
        plan, edited_headers = self._plan, self._kernel._build.edited_headers
        if plan.edited_headers is not edited_headers:
            plan.edited_headers, plan.settings, plan.pattern = edited_headers, None, None
        # How wide a Python int is can decide a template's type, and the fast path does not deduce.
        if not (self._kernel._deduces and any(type(each) is int and abs(each) >> 31 for each in call.packed.values)):
            call.fast_path = plan
        with Progress(call.name) as call.progress:
            device.launch(call)
        call.packed.hand_back()

    def _whole_call(self, args: Sequence[Any], by_name: Mapping[str, Any]) -> Call:
        if self._plan.blocks is not None:
            raise LaunchError(f"{self._kernel._name}: only() is for traces. Write .only(...).trace(...), or drop it.")
        return self._kernel._bind(self._plan, args, by_name)

    def _stage(self, /, *args: Any, **by_name: Any) -> Staged:
        """Check, rehearse and upload once, so that the bare launch can be timed."""
        call = self._whole_call(args, by_name)
        if 0 in self.grid:
            raise LaunchError(f"{self!r} runs nothing, so there is nothing to time.")
        if not isinstance(device := device_for(call), CudaDevice):
            raise WorkbenchError(f"{call.name} runs in the simulator here, and its time says nothing about a GPU's.")
        with ONE_AT_A_TIME:
            return device.stage(call)

    def _simulate_quietly(self, *args: Any) -> None:
        """For the workbench's own kernels: simulated, unchecked, unannounced, and in none of the user's traces."""
        with ONE_AT_A_TIME:
            SIMULATOR.launch(replace(self._whole_call(args, {}), settings=Settings("cpu", check=False)))


def _spelled(template_argument: Any) -> str:
    return getattr(template_argument, "__name__", str(template_argument))


def _merged(keywords: tuple[str, ...], args: Sequence[Any], by_name: Mapping[str, Any]) -> Sequence[Any]:
    """All the arguments by position; or one that no kernel takes, if the names are not those of the last parameters."""
    rest = keywords[len(args) :]
    try:
        return (*args, *[by_name[keyword] for keyword in rest]) if len(rest) == len(by_name) else (...,)
    except KeyError:
        return (...,)
