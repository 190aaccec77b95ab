"""One compiled source, and all that its kernels share: programs loaded here and there, and device variables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ..compiler import Argument, CompiledKernel, NeedsNewerArch, Program, Unit, compile_cuda, load_ptx
from ..devices.cuda import discovery
from ..devices.variables import Variables
from ..errors import CompileError
from . import settings

if TYPE_CHECKING:
    from ..devices.cuda.loaded import LoadedProgram
    from ..devices.rehearsal import Ledger
    from ..devices.simulated import SimulatedProgram

# The cells that `%%cuda --header FILE` has kept, by name. A build whose recipe has this very dict follows its edits.
kept_headers: dict[str, str] = {}
_followers: "WeakSet[Build]" = WeakSet()


def keep_header(name: str, text: str) -> None:
    """Store a header cell. Whatever was built from another text of it is built again when it is next used."""
    kept_headers[name] = text
    for build in list(_followers):
        build.edited_headers[:] = [each for each, used in build.headers_used.items() if kept_headers.get(each) != used]


def definition_of(name: str) -> re.Pattern[str]:
    """`#define name value`, or an unindented `constexpr int name = value`, up to the end of the value."""
    macro = rf"[ \t]*#[ \t]*define[ \t]+{name}[ \t]+"
    constant = rf"(?:static +)?const(?:expr)? (?:[^;(){{}}\n]*[ ,])?{name} *= *"
    return re.compile(rf"^(?P<start>(?P<macro>{macro})|{constant})(?(macro)[^\r\n]*|[^,;\n]*(?=[,;]))", re.MULTILINE)


@dataclass(frozen=True)
class Recipe:
    """Everything that a source is compiled from."""

    source: str
    options: Sequence[str] = ()
    defines: Mapping[str, Any] = field(default_factory=dict)
    arch: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    path: str | None = None
    is_ptx: bool = False

    def takes_flag(self, name: str) -> bool:
        return name in self.defines or re.search(rf"(-D ?|define-macro.){name}\b", " ".join(self.options)) is not None

    def with_values(self, values: Mapping[str, Any]) -> "Recipe":
        """The source's own macros and constants get new values in place; any other name becomes a -D macro."""
        source, defines = self.source, dict(self.defines)
        for name, value in values.items():
            text = str(int(value) if isinstance(value, bool) else value).replace("\\", r"\\")
            source, count = definition_of(name).subn(rf"\g<start>{text}", source)
            if not count or self.takes_flag(name):
                defines[name] = value
        return replace(self, source=source, defines=defines)

    def compile(self) -> Unit:
        """Compile for the attached GPU, or for a newer one, to be simulated, if the source needs that."""
        if self.is_ptx:
            return load_ptx(self.source, arch=self.arch)
        gpu = discovery.attached_gpu()
        try:
            return self._compile(gpu.arch if gpu else discovery.DEFAULT_ARCH)
        except NeedsNewerArch as error:
            if gpu is None or self.arch is not None:
                raise
            return self._compile(error.arch)

    def _compile(self, default_arch: str) -> Unit:
        return compile_cuda(
            self.source,
            options=self.options,
            defines=self.defines,
            arch=self.arch,
            default_arch=default_arch,
            headers=self.headers,
            path=self.path,
        )


class Build:
    """Its kernels hold it, and it holds none of them, so it is freed as soon as the last one is."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.unit = recipe.compile()
        self.variables = Variables()
        self.simulated: dict[Program, SimulatedProgram] = {}
        self.loaded: dict[tuple[Program, int], LoadedProgram] = {}  # the number is the GPU's
        self.ledgers: dict[tuple[Program, str], Ledger] = {}  # by entry
        self._said: set[str] = set()
        self._newer: Unit | None = None
        self.headers_used = {name: recipe.headers.get(name) for name in sorted(self.unit.included)}
        self.edited_headers: list[str] = []  # the header cells that have changed since
        self._successor: Build | None = None
        if recipe.headers is kept_headers:
            _followers.add(self)

    def current(self) -> "Build":
        """This build, or after an edit to one of its header cells, the same source built with the new text."""
        if not self.edited_headers:
            return self
        if self._successor is None:
            edit = f"{' and '.join(self.edited_headers)} changed"
            kernels = ", ".join(self.unit.declarations) or "the module"
            try:
                self._successor = Build(self.recipe)
            except CompileError as error:
                raise CompileError(f"{edit}, and the source of {kernels} no longer compiles.\n{error}") from None
            _followers.discard(self)  # outdated for good, even if the edit is undone
            has_variables = any(each.space in ("global", "const") for each in self.unit.program.variables.values())
            afresh = " Its __device__ and __constant__ variables start afresh." * has_variables
            settings.tell(f"Compiled the source of {kernels} again, since {edit}.{afresh}")
            if warnings := self._successor.unit.warnings:
                settings.tell(warnings)
        return self._successor.current()

    def resolve(
        self, name: str, template_arguments: Sequence[Any], arguments: Sequence[Argument] | None = None
    ) -> CompiledKernel:
        compiled = self._resolve(name, template_arguments, arguments)
        if compiled.program.warnings not in self.unit.warnings:
            self.say_once(compiled.program.warnings)  # of an instantiation
        return compiled

    def say_once(self, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            settings.tell(remark)

    def _resolve(
        self, name: str, template_arguments: Sequence[Any], arguments: Sequence[Argument] | None
    ) -> CompiledKernel:
        try:
            return self.unit.resolve(name, template_arguments, arguments)
        except NeedsNewerArch as error:
            if self.recipe.arch is not None or discovery.attached_gpu() is None:
                raise
            self._newer = self._newer or self.unit.retarget(error.arch)
            return self._newer.resolve(name, template_arguments, arguments)
