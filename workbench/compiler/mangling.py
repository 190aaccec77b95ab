"""Reads as much of a mangled C++ name as a person needs to see."""

import re

_BUILTINS = {
    "v": "void", "b": "bool", "c": "char", "a": "signed char", "h": "unsigned char", "s": "short",
    "t": "unsigned short", "i": "int", "j": "unsigned int", "l": "long", "m": "unsigned long", "x": "long long",
    "y": "unsigned long long", "f": "float", "d": "double",
}  # fmt: skip
_LENGTH = re.compile(r"L?(\d+)")
_LITERAL = re.compile(r"L([a-z])(n?)(\d+)E")
# Unnamed, file-private and versioning namespaces.
_HIDDEN_SCOPE = re.compile(r"_GLOBAL__N|_INTERNAL_|__\d+$|(CUB|THRUST)_\d+_")


def demangle(symbol: str) -> str:
    """`ns::Vec<float, 4>` for a type, variable or function; template arguments that are not simple show as `...`."""
    if not symbol.startswith("_Z"):
        return symbol
    if local := split_local(symbol):
        return local[1]
    return _name(symbol, 2)[0] or symbol


def unmangled(symbol: str) -> str:
    """A variable's own name: without its scopes, and without the suffix that the PTX parser gives it in a block."""
    return demangle(symbol.partition("#")[0]).rpartition("::")[2]


def split_local(symbol: str) -> tuple[str, str, int] | None:
    """For something declared inside a function: the function's part of the symbol, its name, and which of that name."""
    if not symbol.startswith("_ZZ"):
        return None
    for match in re.finditer(r"E(\d+)", symbol):
        end = match.end() + int(match[1])
        if end <= len(symbol) and (rest := re.fullmatch(r"(?:_(\d)|__(\d+)_)?", symbol[end:])):
            return symbol[: match.start()], symbol[match.end() : end], int(rest[1] or rest[2] or -1) + 1
    return None


def _name(symbol: str, position: int) -> tuple[str, int | None]:
    """The name at `position`, and where it ends, or None if it could not be read to its end."""
    nested = symbol.startswith("N", position)
    position += nested
    parts: list[str] = []
    while match := _LENGTH.match(symbol, position):
        position = match.end() + int(match[1])
        if not _HIDDEN_SCOPE.match(part := symbol[match.end() : position]):
            parts.append(part)
        if parts and symbol.startswith("I", position):
            arguments, end = _template_arguments(symbol, position + 1)
            parts[-1] += f"<{arguments}>"
            if end is None:
                return "::".join(parts), None
            position = end
        if not nested:
            return "::".join(parts), position
    return "::".join(parts), position + 1 if nested and symbol.startswith("E", position) else None


def _template_arguments(symbol: str, start: int) -> tuple[str, int | None]:
    arguments = []
    position: int | None = start
    while position is not None and not symbol.startswith("E", position):
        argument, position = _argument(symbol, position)
        arguments.append(argument)
    return ("...", None) if position is None else (", ".join(arguments), position + 1)


def _argument(symbol: str, position: int) -> tuple[str, int | None]:
    code = symbol[position : position + 1]
    if literal := _LITERAL.match(symbol, position):
        kind, negative, digits = literal.groups()
        return str(digits == "1").lower() if kind == "b" else "-" * len(negative) + digits, literal.end()
    if code in ("P", "K"):
        target, end = _argument(symbol, position + 1)
        return f"{target}*" if code == "P" else f"const {target}", end
    return (_BUILTINS[code], position + 1) if code in _BUILTINS else _name(symbol, position)
