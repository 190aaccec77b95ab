"""One source, compiled for each architecture that it is run on, and all that its kernels share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any
from weakref import WeakSet

from ..compiler import Argument, CompiledKernel, NeedsNewerArch, Unit, compile_cuda, load_ptx
from ..devices.cuda import discovery
from ..devices.state import ModuleState
from ..errors import CompileError
from . import settings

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

    @property
    def target(self) -> str:
        """The architecture that a launch made now would have the source compiled for."""
        return self.arch or ("" if self.is_ptx else settings.target_arch())

    @property
    def may_retarget(self) -> bool:
        return self.arch is None and settings.current().backend != "cpu" and discovery.attached_gpu() is not None

    def compile(self, target: str = "") -> Unit:
        """Compile for the GPU in use, or for a newer one, to be simulated, if the source needs that."""
        if self.is_ptx:
            return load_ptx(self.source, arch=self.arch)
        try:
            return compile_cuda(
                self.source, options=self.options, defines=self.defines, arch=self.arch, headers=self.headers,
                path=self.path, default_arch=target or self.target,
            )  # fmt: skip
        except NeedsNewerArch as error:
            if not self.may_retarget or error.arch == target:
                raise
            return self.compile(error.arch)


class Build:
    """Its kernels hold it, and it holds none of them, so it is freed as soon as the last one is."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.unit = recipe.compile()
        if re.search("bfloat16|bf16|fp8|e4m3|e5m2", recipe.source, re.IGNORECASE):
            import_module("ml_dtypes")  # so that NumPy knows such types by name, as in np.zeros(n, "bfloat16")
        self.state = ModuleState(self.unit.source)
        self._units = {recipe.target: self.unit}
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
        try:
            compiled = self._unit_for(self.recipe.target).resolve(name, template_arguments, arguments)
        except NeedsNewerArch as error:  # for this instantiation alone
            if not self.recipe.may_retarget:
                raise
            compiled = self._unit_for(error.arch).resolve(name, template_arguments, arguments)
        if compiled.program.warnings not in self.unit.warnings:
            self.state.say_once(compiled.program.warnings)  # of an instantiation
        return compiled

    def _unit_for(self, target: str) -> Unit:
        if target not in self._units:
            self._units[target] = self.recipe.compile(target)
        return self._units[target]
