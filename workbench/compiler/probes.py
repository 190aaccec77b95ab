"""Asks the compiler for types: a second compile, with -G, of the source with a few declarations added."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby

from ..c_types import Box, CType, Struct, shape_of
from ..ptx import syntax as ptx
from .dwarf import DebugFunction, DebugInfo, Probe
from .mangling import demangle, split_local
from .program import CompiledKernel, Program, Variable, with_type
from .source.outline import Item, Outline, declarator_name, items_in
from .source.tokens import Edit, Token, outermost, split, texts

PREFIX = "__wb_probe_"
_BOX = f"{PREFIX}box_"
_DECLARATION_WORDS = {"using", "typedef", "struct", "union", "enum", "namespace", "static"}


def shared_probes(file: Outline, removed: set[Token]) -> Iterator[Edit]:
    """DWARF leaves out __shared__ variables, but not a pointer to their type, nor (inside macros) its typedef."""
    numbers = count()
    at_top_level = {token for item in file.items if item.kind == "variable" for token in item.head}
    for tokens in (file.tokens, *(macro.body for macro in file.macros.values())):
        for index, token in enumerate(tokens):
            if token.text != "__shared__" or token in removed:
                continue
            end = next((first for first, _ in outermost(tokens, index) if tokens[first].text == ";"), None)
            if end is None or "##" in texts(tokens[index:end]):
                continue
            for place, part in enumerate(split(tokens[index:end])):
                if name := declarator_name(part if place == 0 else [token, *part]):
                    space = "__device__" * (token in at_top_level)
                    label = f"{PREFIX}{next(numbers):05}_{name}"
                    probe = f" typedef decltype({name})* __t{label}; {space} __t{label} volatile {label} = 0;"
                    yield Edit(tokens[end].end, tokens[end].end, probe)


def parameter_probes(kernels: Sequence[Item], uses_cute: bool) -> Iterator[Edit]:
    """Uses of what each parameter points to, and variables whose types spell the box of each CuTe TiledCopy."""
    yield Edit(0, 0, "#include <workbench_pointee.h>\n" + "#include <workbench_box.h>\n" * uses_cute)
    for kernel in kernels:
        names = [declarator_name(parameter) for parameter in kernel.parameters if "..." not in texts(parameter)]
        for name in filter(None, names):
            box = f" typename __wb::__box<decltype({name})>::type* volatile {_BOX}{name} = 0;" * uses_cute
            yield Edit(kernel.body[0].end, kernel.body[0].end, f" __wb::__describe({name}, 0);{box}")


def statements(kernel: Item) -> list[Item]:
    """Those of the kernel's outermost block. Only its declarations come out with their right kinds and names."""
    return list(items_in(kernel.body[1:-1], {}))


def unneeded_statements(kernel: Item, keep_shared: bool) -> set[Token]:
    """All of a kernel's body but its __shared__ declarations and what those depend on."""
    dropped, needed = set(kernel.body[1:-1]), set[str]()
    for statement in reversed(statements(kernel)) if keep_shared else ():
        head = texts(statement.head)
        is_declaration = statement.kind in ("variable", "type") and statement.declared_names & needed and len(head) > 1
        if "__shared__" in head or _DECLARATION_WORDS.intersection(head[:1]) or (is_declaration and "[" not in head):
            dropped.difference_update(statement.tokens)
            needed.update(texts(statement.tokens))
    return dropped


def drop(file: Outline, dropped: set[Token]) -> Iterator[Edit]:
    """Edits that leave no trace of these tokens, so that editing them leaves the compile in the cache."""
    pragmas = [d for d in file.directives if d.name == "pragma" and texts(d.tokens[:1]) == ["unroll"]]
    pieces = [(token.start, token.end, token in dropped) for token in file.tokens]
    pieces += [(directive.start, directive.end, directive in pragmas) for directive in file.directives]
    for is_dropped, run in groupby(sorted(pieces), key=lambda piece: piece[2]):
        spans = list(run)
        # Conditions are not among the directives, and must stay.
        if is_dropped and re.search(r"(?m)^[ \t]*#[ \t]*(if|el|end)", file.text[spans[0][0] : spans[-1][1]]):
            yield from (Edit(start, end, " ") for start, end, _ in spans)
        elif is_dropped:
            yield Edit(spans[0][0], spans[-1][1], " ")


def apply_types(program: Program, info: DebugInfo) -> None:
    for entry, function in info.functions.items():
        boxes = {probe.name.removeprefix(_BOX): probe.target for probe in info.probes if probe.function == entry}
        _type_kernel(program.kernels[entry], function, boxes)
    for symbol, ctype in info.variables.items():
        program.variables[symbol] = replace(program.variables[symbol], type=ctype)
    scopes = [program.syntax.variables, *(function.variables for function in program.syntax.functions.values())]
    for variable in (variable for scope in scopes for variable in scope.values() if variable.space == "shared"):
        if typed := _shared_variable(variable, info.probes):
            program.variables[variable.name] = typed
    kept = {(each.name, each.type.size) for each in program.variables.values() if each.space == "shared"}
    for probe in info.probes:  # a -G build also has those that were optimised away, which go by name and size
        declared = re.fullmatch(rf"(?:__t)?{PREFIX}\d+_(\w+)", probe.name)
        if declared and (declared[1], probe.target.size) not in kept:
            key = f"{declared[1]}:{probe.target.size}"
            program.variables[key] = Variable(declared[1], key, "shared", probe.target)


def _type_kernel(kernel: CompiledKernel, function: DebugFunction, boxes: dict[str, CType]) -> None:
    if "<" in function.name:
        arguments = re.sub(r",\s*", ", ", function.name[function.name.index("<") :])
        kernel.name = kernel.name.partition("<")[0] + re.sub(r" (?=[*>])|(?<=\d)[UL]+\b", "", arguments)
    kernel.local_arrays = tuple(Variable(name, name, "local", ctype) for name, ctype in function.arrays)
    if [ctype.size for _, ctype in function.parameters] != [parameter.size for parameter in kernel.parameters]:
        return
    parameters, names = [], [name for name, _ in function.parameters]
    for index, (parameter, (name, ctype)) in enumerate(zip(kernel.parameters, function.parameters)):
        if isinstance(ctype, Struct):
            ctype = _with_box(ctype, boxes.get(name))
        if name:  # the members of a parameter pack share one
            parameter = parameter._replace(
                name=name if names.count(name) == 1 else f"{name}{names[:index].count(name)}"
            )
        parameters.append(with_type(parameter, ctype))
    kernel.parameters = tuple(parameters)


def _with_box(ctype: Struct, probe: CType | None) -> Struct:
    extents = [extent or 0 for extent in shape_of(probe)[0]] if probe else []
    if not extents or ctype.tensor_map_offset is None:
        return ctype
    rank, bits, swizzle, *sides = extents
    return replace(ctype, box=Box(tuple(reversed(sides[:rank])), bits // 8, 8 << swizzle if swizzle > 1 else 0))


def _shared_variable(variable: ptx.Variable, probes: Sequence[Probe]) -> Variable | None:
    function, name, occurrence = split_local(variable.name) or ("", demangle(variable.name).split("::")[-1], 0)
    named = [probe for probe in probes if re.fullmatch(rf"(__t)?{PREFIX}\d+_{re.escape(name)}", probe.name)]
    named.sort(key=lambda probe: probe.name)  # into source order
    here = [
        p for p in named if p.function and function in (f"_ZZ{p.function[2:]}", f"_ZZ{len(p.function)}{p.function}")
    ]
    if variable.is_extern and len({shape_of(probe.target)[1].size for probe in named}) > 1:
        return None
    for probe in [*here[occurrence:], *here, *named]:
        if probe.target.size == variable.size or variable.is_extern:
            return Variable(name, variable.name, "shared", probe.target)
    return None
