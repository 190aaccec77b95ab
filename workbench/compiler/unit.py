"""One cell or file, compiled: the kernels that it declares, and how to get from a name to one of them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..errors import ArgumentError, CompileError
from ..ptx import parse
from .build import InstantiationError, build
from .cell import Cell, Instantiation
from .deduction import (
    ADJUSTED,
    Argument,
    best_overloads,
    deducing_types,
    mentions,
    open_parameters,
    spell_template_argument,
    twin,
)
from .hints import conflict
from .options import parse_arch, parse_options
from .program import CompiledKernel, Program, untyped_program
from .source.defaults import literal_defaults
from .source.files import clean
from .source.host_code import HostCode, mark_meant
from .source.includes import SourceFile
from .source.outline import ATTRIBUTES, Item, declarator_name, outline
from .source.tokens import Edit, line_of, spell, split, texts, tokenize

_MOST_LISTED = 12


@dataclass(frozen=True)
class Declaration:
    name: str
    text: str
    parameter_names: tuple[str, ...]
    line: int
    template_parameters: tuple[str, ...] = ()
    kernel: CompiledKernel | None = field(default=None, repr=False)  # None for a template
    defaults: Mapping[int, object] = field(default_factory=dict)  # by position: those that are literals

    @property
    def is_template(self) -> bool:
        return self.kernel is None


class Unit:
    def __init__(self, source: str, program: Program, cell: Cell | None = None) -> None:
        self.source, self.program, self._cell = source, program, cell
        self.arch, self.warnings = program.arch, program.warnings
        self.left_out = cell.left_out if cell else {}
        self._written = cell.kernels if cell else []
        self._templates: dict[str, list[Item]] = {}
        for _, kernel, _ in self._written:
            if kernel.template:
                self._templates.setdefault(kernel.qualified_name, []).append(kernel)
        self.declarations: dict[str, list[Declaration]] = {}
        for declaration in sorted(self._declare(), key=lambda declaration: declaration.line):
            self.declarations.setdefault(declaration.name, []).append(declaration)
        self._resolved: dict[object, CompiledKernel] = {}
        self._instances: dict[str, CompiledKernel] = {}

    def _declare(self) -> list[Declaration]:
        found = []
        defaults = {item.qualified_name: literal_defaults(item) for _, item, _ in self._written}
        for kernel in self.program.kernels.values():
            if (name := kernel.name.partition("<")[0]) not in self._templates or name == kernel.name:
                names = tuple(parameter.name for parameter in kernel.parameters)
                found.append(Declaration(name, repr(kernel), names, kernel.line, (), kernel, defaults.get(name, {})))
        for file, item, holder in self._written:
            if item.template:
                names = tuple(declarator_name(p) or f"arg{index}" for index, p in enumerate(item.parameters))
                name, line = item.qualified_name, line_of(file.outline.text, holder.tokens[0].start)
                open_names = tuple(open_parameters(item, 0))
                found.append(Declaration(name, _signature(item), names, line, open_names, None, literal_defaults(item)))
        return found

    @cached_property
    def notice(self) -> str:
        """What a user should know about the parts of the source that did not become kernels."""
        lines = list(self.left_out.values())
        if self._cell:
            host, main = self._cell.host, self._cell.sources.files[0]
            functions = [item for item in host.items[main] if item.kind == "function" and item.body]
            if has_main(self.source):
                lines.append("main() did not run: only the kernels were compiled. wb.run runs a whole program.")
            if unmarked := [item.name for item in functions if "threadIdx" in texts(item.body)]:
                lines.append(f"{unmarked[0]} uses threadIdx, but is marked neither __global__ nor __device__.")
            if self._cell.missing:
                lines.append(f"Not found, and passed over: {', '.join(self._cell.missing)}.")
        if not self.declarations:
            mark = "a function marked __global__" if self._cell else "an .entry"
            is_ptx = self._cell and re.search(r"(?m)^\s*\.target sm_", self.source)
            lines.append(f"There is no kernel here: a kernel is {mark}." + " For PTX, use %%ptx." * bool(is_ptx))
        return "\n".join(lines)

    @property
    def included(self) -> set[str]:
        """The names of the headers that the source asks for, directly or not."""
        return self._cell.sources.included | set(self._cell.sources.pre_includes) if self._cell else set()

    def find(self, name: str) -> str | None:
        """The key of `declarations` that a name means; namespaces may be left out where that leaves no doubt."""
        if name in self.program.kernels:
            name = self.program.kernels[name].name
        name = re.sub(r"\s", "", name.partition("<")[0]).removeprefix("::")
        if name in self.declarations:
            return name
        matches = [key for key in self.declarations if key.endswith(f"::{name}")]
        if len(matches) > 1:
            raise CompileError(f'{name} may mean {" or ".join(matches)}. Say which, as in module["{matches[0]}"].')
        return matches[0] if matches else None

    def needs_arguments(self, name: str, template_arguments: Sequence[object] = ()) -> bool:
        """Whether the kernel depends on the types that it is called with."""
        key, given, plain = self._candidates(name, template_arguments)
        templates = self._templates.get(key, [])
        if self._is_entry(name):
            return False
        deduces = any(mentions(p, open_parameters(item, len(given))) for item in templates for p in item.parameters)
        return deduces or len(plain) + len(templates) > 1

    def resolve(
        self, name: str, template_arguments: Sequence[object] = (), arguments: Sequence[Argument] | None = None
    ) -> CompiledKernel:
        spelled = tuple(map(spell_template_argument, template_arguments))
        call = (name, spelled, None if arguments is None else tuple(arguments))
        if call not in self._resolved:
            try:
                self._resolved[call] = self._resolve(name, spelled, arguments)
            except InstantiationError as error:
                raise CompileError(str(error)) from None
        return self._resolved[call]

    def _is_entry(self, name: str) -> bool:
        """Whether this is a mangled name, which leaves nothing to choose."""
        return name in self.program.kernels and name not in self.declarations

    def _candidates(self, name: str, more: Sequence[object]) -> tuple[str, list[str], list[CompiledKernel]]:
        """The declared name, the explicit template arguments, and the kernels already compiled that may be meant."""
        inside = re.fullmatch(r"[^<]*<(.*)>\s*", name, re.S)
        given = [*map(spell, split(tokenize(inside[1])[0]) if inside else ()), *map(spell_template_argument, more)]
        key = self.find(name)
        if key is None and not (given and self._cell):
            raise CompileError(f"There is no kernel named {name}. There is: {', '.join(self.declarations) or 'none'}.")
        key = key or name.partition("<")[0]
        plain = [declaration.kernel for declaration in self.declarations.get(key, ()) if declaration.kernel]
        if given:
            plain = [k for k in plain if k.name.replace(" ", "") == f"{key}<{','.join(given)}>".replace(" ", "")]
        return key, given, plain

    def _resolve(self, name: str, more: Sequence[str], arguments: Sequence[Argument] | None) -> CompiledKernel:
        if self._is_entry(name):
            return self.program.kernels[name]
        key, given, plain = self._candidates(name, more)
        templates = self._templates.get(key, [])
        if len(plain) == 1 and not templates:
            return plain[0]
        if given and not templates and not plain and key in self.declarations:
            raise CompileError(f"{key} has no template arguments to give:\n{self._listing(key)}")
        if arguments is None or not self.needs_arguments(name, more):
            if plain:
                raise CompileError(f"{key} is overloaded, so its arguments choose the kernel:\n{self._listing(key)}")
            return self._instantiate(key, given, Instantiation(f"{key}<{', '.join(given)}>"), [])
        best, cost = best_overloads(plain, arguments)
        templates = [item for item in templates if _takes(item, len(arguments))]
        if templates and cost > ADJUSTED:
            try:
                return self._deduce(key, given, templates, arguments)
            except InstantiationError:
                if not best:
                    raise
        if len(best) == 1:
            return best[0]
        types = ", ".join(argument.spelling or "?" for argument in arguments)
        raise ArgumentError(
            f"{'More than one' if best else 'No'} {key} takes ({types}). There is:\n{self._listing(key)}"
        )

    def _deduce(
        self, key: str, given: list[str], templates: list[Item], arguments: Sequence[Argument]
    ) -> CompiledKernel:
        types = deducing_types(templates, len(given), arguments)
        insertions: dict[SourceFile, list[Edit]] = {}
        for file, item, holder in self._written:
            if item in self._templates[key]:
                end = holder.tokens[-1].end
                insertions.setdefault(file, []).append(Edit(end, end, ";" + twin(item, "__wb_twin")))
        explicit = f"<{', '.join(given)}>"
        call = ", ".join(f"*({spelling}*)0" if spelling else "{}" for spelling in types)
        ending = f"using __wb_deduced = decltype({'::'.join([*templates[0].scope, '__wb_twin'])}{explicit}({call}));"
        instantiation = Instantiation(f"static_cast<__wb_deduced>(&{key}{explicit * bool(given)})", insertions, ending)
        return self._instantiate(key, given, instantiation, types)

    def _instantiate(
        self, key: str, given: list[str], instantiation: Instantiation, types: list[str | None]
    ) -> CompiledKernel:
        assert self._cell
        wanted = instantiation.expression + instantiation.ending
        if wanted not in self._instances:
            try:
                program, (entry,) = build(self._cell, self.arch, instantiation)
            except InstantiationError as error:
                raise InstantiationError(self._why_not(key, given, types, str(error))) from None
            if entry not in program.kernels:
                raise CompileError(f"{key} is not a kernel: a kernel is a function marked __global__.")
            same = (k for k in (*self.program.kernels.values(), *self._instances.values()) if k.entry == entry)
            self._instances[wanted] = next(same, program.kernels[entry])
        return self._instances[wanted]

    def _why_not(self, key: str, given: list[str], types: list[str | None], complaint: str) -> str:
        listing = self._listing(key)
        for item in self._templates.get(key, ()):
            if sentence := conflict(item, types):
                return f"{key}: {sentence}\n{listing}"
        for item in self._templates.get(key, ()):
            names = open_parameters(item, len(given))
            deduced = {n for p, spelling in zip(item.parameters, types) if spelling for n in mentions(p, names)}
            required = [declarator_name(p) for p in item.template or () if not {"=", "..."} & set(texts(p))]
            if len(self._templates[key]) == 1 and (unknown := [n for n in required if n in names and n not in deduced]):
                needed = (item.template or [])[: required.index(unknown[-1]) + 1]
                example = ", ".join('"float"' if p[0].text in ("class", "typename") else "8" for p in needed)
                return (
                    f"{key}: nothing says what {' and '.join(unknown)} should be. Give the template arguments, "
                    f"in order, as in {item.name}.specialize({example}).\n{listing}"
                )
        asked = f"{key}<{', '.join(given)}>" if given else key
        called = f" for ({', '.join(spelling or '...' for spelling in types)})" if types else ""
        detail = "" if re.search(r"__wb_|cannot determine which", complaint) else f" ({complaint})"
        return f"There is no {asked}{called}{detail}." + f" There is:\n{listing}" * bool(listing)

    def _listing(self, key: str) -> str:
        return "\n".join(f"  {d.line} | {d.text}" for d in self.declarations.get(key, [])[:_MOST_LISTED])


def _signature(template: Item) -> str:
    header, parameters = (", ".join(map(spell, parts)) for parts in (template.template or (), template.parameters))
    return f"template <{header}> void {template.qualified_name}({re.sub(' ?__restrict__', '', parameters)})"


def _takes(template: Item, count: int) -> bool:
    required = sum(not {"=", "..."} & set(texts(parameter)) for parameter in template.parameters)
    has_pack = any("..." in texts(parameter) for parameter in template.parameters)
    return required <= count and (has_pack or count <= len(template.parameters))


def compile_cuda(
    source: str,
    *,
    options: str | Sequence[str] = (),
    defines: Mapping[str, object] | None = None,
    arch: str | int | None = None,
    default_arch: str = "sm_90",
    headers: Mapping[str, str] | None = None,
    path: str | os.PathLike[str] | None = None,
) -> Unit:
    """`arch` is the user's choice, and `default_arch` the attached GPU's. `headers` are held in memory, by name."""
    source = clean(source)
    cell = Cell(source, parse_options(options, defines, arch), headers or {}, Path(path) if path else None)
    return Unit(source, build(cell, default_arch)[0], cell)


def load_ptx(text: str, *, arch: str | int | None = None) -> Unit:
    """PTX from any compiler. Its own `.target` holds unless `arch` is given."""
    text = clean(text.rstrip("\0"))
    module = parse(text)
    return Unit(text, untyped_program(module, (parse_arch(arch) if arch else None) or module.target))


def has_main(source: str) -> bool:
    items = outline(source.replace("\xa0", " "), {}).items if "main" in source else ()
    return any(item.kind == "function" and item.name == "main" and item.body and not item.scope for item in items)


def kernel_names(source: str) -> list[str]:
    """The kernels that a source seems to define, even if it does not compile."""
    file = SourceFile("", outline(source.replace("\xa0", " "), {}))
    found = [kernel.qualified_name for kernel, _ in HostCode([file], file.outline.macros, False).kernels(file)]
    # An unclosed bracket hides all that follows it.
    code = " ".join(texts(file.outline.tokens))
    code = re.sub(r"\w+(?= void )", lambda word: mark_meant(word[0]) or word[0], code)
    code = re.sub(rf"\b(?:{'|'.join(ATTRIBUTES)}) \((?:[^()]|\([^()]*\))*\) ", "", code)
    hidden = re.findall(r"__global__ (?:\w+ )*?(\w+) \(", code)
    known = {name.split("::")[-1] for name in found}
    return list(dict.fromkeys(found + [name for name in hidden if name not in known]))
