"""Chooses among overloads, and has the compiler deduce template arguments, from the types of a call's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..c_types import SPELLINGS, Array, CType, Pointer, Scalar, Struct, Void, shape_of, sole_scalar
from ..errors import CompileError
from .program import CompiledKernel
from .source.outline import Item, declarator_name
from .source.tokens import Token, spell, split, texts


@dataclass(frozen=True)
class Argument:
    """What matters about an argument for choosing a kernel."""

    dtype_name: str | None = None  # None where no C type stands for it
    is_array: bool = False
    const: bool = False
    is_weak: bool = False  # a Python number, which takes whatever type the kernel has for it
    lists: int = 0  # how many lists deep the arrays lie: 1 for a `T**`

    @property
    def spelling(self) -> str | None:
        stars = "*" * (self.is_array + self.lists)
        return self.dtype_name and "const " * self.const + SPELLINGS[self.dtype_name] + stars


def spell_template_argument(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, str):
        return SPELLINGS.get(value, value)
    is_type = isinstance(value, type | np.dtype) or type(value).__name__ == "dtype"  # torch's too
    name = np.dtype(value).name if isinstance(value, type) else str(value).removeprefix("torch.")
    if not is_type or name not in SPELLINGS:
        raise CompileError(f'{value!r} cannot be a template argument. Give an integer, a bool, or a type like "float".')
    return SPELLINGS[name]


def best_overloads(
    kernels: Sequence[CompiledKernel], arguments: Sequence[Argument]
) -> tuple[list[CompiledKernel], int]:
    """Those that suit the arguments best, and the cost of the worst conversion that they need."""
    ranked: dict[tuple[int, int], list[CompiledKernel]] = {}
    for kernel in kernels:
        costs = [_cost(parameter.type, argument) for parameter, argument in zip(kernel.parameters, arguments)]
        if len(kernel.parameters) == len(arguments) and NO_MATCH not in costs:
            ranked.setdefault((max(costs, default=0), sum(costs)), []).append(kernel)
    return (ranked[min(ranked)], min(ranked)[0]) if ranked else ([], NO_MATCH)


EXACT, ADJUSTED, CONVERTED, REINTERPRETED, NO_MATCH = range(5)


def _cost(ctype: CType, argument: Argument) -> int:
    if argument.lists and isinstance(ctype, Pointer):
        return _cost(ctype.target, replace(argument, lists=argument.lists - 1))
    if argument.is_array:
        return _array_cost(ctype, argument) if isinstance(ctype, Pointer) else NO_MATCH
    if argument.dtype_name is None:
        return NO_MATCH if isinstance(ctype, Scalar) else EXACT
    if not isinstance(ctype, Scalar):
        return NO_MATCH if isinstance(ctype, Struct | Pointer) else REINTERPRETED
    if ctype.dtype_name == argument.dtype_name:
        return EXACT
    wanted, given = (_kind(name) for name in (ctype.dtype_name, argument.dtype_name))
    if wanted == given:
        return ADJUSTED if argument.is_weak else CONVERTED
    return REINTERPRETED if wanted > given or given == _kind("int") else NO_MATCH


def _kind(dtype_name: str) -> int:
    return next(rank for rank, word in enumerate(("bool", "int", "float", "complex")) if word in dtype_name)


def _array_cost(pointer: Pointer, argument: Argument) -> int:
    target = pointer.target
    if argument.const and not target.const:
        return NO_MATCH
    if isinstance(target, Void):
        return REINTERPRETED
    if argument.dtype_name is None:
        return EXACT if isinstance(shape_of(target)[1], Struct) else NO_MATCH
    scalar = sole_scalar(target)
    if scalar and scalar.dtype_name == argument.dtype_name:
        return CONVERTED if isinstance(target, Struct | Array) else int(target.const != argument.const)
    as_bits = scalar is None or (
        argument.dtype_name == f"uint{8 * scalar.size}" and (scalar.size < 4 or scalar.any_sign)
    )
    return REINTERPRETED if as_bits and "uint" in argument.dtype_name else NO_MATCH


def open_parameters(template: Item, given: int) -> list[str]:
    """The names of the template parameters that `given` explicit arguments leave open."""
    parameters = template.template or []
    return [declarator_name(p) for index, p in enumerate(parameters) if index >= given or "..." in texts(p)]


def mentions(parameter: Sequence[Token], names: Sequence[str]) -> set[str]:
    return set(texts(split(parameter, "=")[0] if parameter else ())).intersection(names)


def deducing_types(templates: Sequence[Item], given: int, arguments: Sequence[Argument]) -> list[str | None]:
    """The C type of each argument that takes part in deduction. The rest are checked later, with better messages."""
    types: list[str | None] = [None] * len(arguments)
    for template in templates:
        names = open_parameters(template, given)
        declared = template.parameters + template.parameters[-1:] * (len(arguments) - len(template.parameters))
        fixes = [mentions(parameter, names) for parameter in declared]
        fixed = set[str]()
        # Python numbers come last, and the widest of them first.
        order = sorted(range(min(len(arguments), len(fixes))), key=lambda index: _precedence(arguments[index]))
        for index in order:
            is_pack = "..." in texts(declared[index])
            if fixes[index] - fixed or (fixes[index] and (is_pack or not arguments[index].is_weak)):
                argument = arguments[index]
                if argument.lists and declared[index][0].text == "const":  # C++ makes no `const T**` of a `T**`
                    argument = replace(argument, const=True)
                types[index] = argument.spelling
                fixed |= fixes[index] if types[index] else set()
    for index, argument in enumerate(arguments):
        forms = {_form(template.parameters[index]) for template in templates if index < len(template.parameters)}
        if len(forms) > 1:  # the overloads differ here
            types[index] = argument.spelling
    return types


def _precedence(argument: Argument) -> tuple[int, int, bool]:
    name = argument.dtype_name
    return (1, -_kind(name), name == "int32") if argument.is_weak and name else (0, 0, False)


def _form(parameter: list[Token]) -> tuple[str, ...]:
    return tuple(word for word in texts(parameter) if word != declarator_name(parameter))


def twin(template: Item, name: str) -> str:
    """A kernel cannot be called to see what is deduced, but a device function with its parameters can."""
    parameters = [[token for token in p if token.text != "__grid_constant__"] for p in template.parameters]
    header = ", ".join(map(spell, template.template or ()))
    bare = ", ".join(spell(split(parameter, "=")[0]) for parameter in parameters if parameter)
    return f" template <{header}> __device__ auto {name}({', '.join(map(spell, parameters))}) -> void (*)({bare});"
