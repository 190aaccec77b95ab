"""From a call's arguments to the compiled kernel that they choose, and its packed parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.phrases import counted, suggestion
from ..c_types import SPELLINGS
from ..compiler import Argument, CompiledKernel, Declaration
from ..errors import ArgumentError
from . import foreign
from .arrays import view_of
from .packing import Packed
from .structs import python_name


def in_order(
    names: Sequence[str], args: Sequence[Any], by_name: Mapping[str, Any], defaults: Mapping[int, Any]
) -> list[Any]:
    """One value for each of the parameters called `names`."""
    if len(args) == len(names) and not by_name:
        return list(args)
    keywords = [python_name(name) for name in names]
    values = dict(enumerate(args))
    for keyword, value in by_name.items():
        if python_name(keyword) not in keywords:
            guess = suggestion(keyword, keywords)
            raise ArgumentError(f"there is no parameter called {keyword}; it takes ({', '.join(keywords)}).{guess}")
        position = keywords.index(python_name(keyword))
        if position in values:
            raise ArgumentError(f"{keyword} was given twice, by position and by name. Drop one.")
        values[position] = value
    missing = [name for position, name in enumerate(keywords) if position not in values and position not in defaults]
    if missing or len(values) > len(names):
        fix = f"Missing: {', '.join(missing)}." if missing else f"Drop {len(values) - len(names)}."
        if len(args) == 1 and isinstance(args[0], tuple) and len(args[0]) == len(names):
            fix = "Pass them one by one, not as a tuple."
        takes = f"{counted(len(names), 'argument')} ({', '.join(keywords)})" if names else "no arguments"
        raise ArgumentError(f"it takes {takes}, but was given {len(values)}. {fix}")
    return [values.get(position, defaults.get(position)) for position in range(len(names))]


def fit_declaration(
    declarations: Sequence[Declaration], args: Sequence[Any], by_name: Mapping[str, Any]
) -> tuple[Sequence[str], list[Any]]:
    """The names and values of the parameters, by the first overload that takes this many and these names."""
    refusals = []
    for declaration in declarations:
        if "..." in declaration.text and not by_name:
            return [f"argument {position + 1}" for position in range(len(args))], list(args)
        try:
            names = declaration.parameter_names
            return names, in_order(names, args, by_name, defaults_of(declarations))
        except ArgumentError as refusal:
            refusals.append(refusal)
    if len(refusals) == 1:
        raise refusals[0]
    choices = "".join(f"\n  {declaration.text}" for declaration in declarations)
    raise ArgumentError(f"no overload takes these {len(args) + len(by_name)} arguments. Pass those of one of:{choices}")


def defaults_of(declarations: Sequence[Declaration]) -> Mapping[int, Any]:
    """Overloads get none: the defaults of one could end up choosing another."""
    return declarations[0].defaults if len(declarations) == 1 else {}


def for_deduction(name: str, value: Any) -> Argument:
    """What the compiler may deduce from one argument."""
    if isinstance(value, np.generic):
        return Argument(_known_name(value.dtype))
    if isinstance(value, bool | float):
        return Argument(np.array(value).dtype.name, is_weak=True)
    if isinstance(value, int):
        return Argument("int32" if -(2**31) <= value < 2**31 else "int64" if value < 2**63 else "uint64", is_weak=True)
    if isinstance(value, list):
        first = next((each for item in value if (each := for_deduction(name, item)).is_array), None)
        return replace(first, lists=first.lists + 1) if first else Argument()
    view = view_of(value, name)
    return Argument() if view is None else Argument(_known_name(view.dtype), is_array=True, const=view.read_only)


def _known_name(dtype: np.dtype) -> str | None:
    return dtype.name if dtype.name in SPELLINGS else None


def pack(
    compiled: CompiledKernel, args: Sequence[Any], by_name: Mapping[str, Any], defaults: Mapping[int, Any]
) -> Packed:
    is_foreign = compiled.program.source_name is None
    try:
        values = in_order([parameter.name for parameter in compiled.parameters], args, by_name, defaults)
    except ArgumentError as error:
        reason = foreign.explain_count(compiled.parameters, args) if is_foreign and not by_name else ""
        raise ArgumentError(f"{error}{reason}") from None
    packed = Packed()
    for parameter, value in zip(compiled.parameters, values):
        ctype = foreign.refine(parameter.name, parameter.type, value) if is_foreign else parameter.type
        try:
            packed.add(parameter.name, ctype, value)
        except RecursionError:
            raise ArgumentError(
                f"the dicts in {parameter.name} lead round in a circle, or too deep. Pass an array of structs, and let "
                "a kernel link them."
            ) from None
    return packed
