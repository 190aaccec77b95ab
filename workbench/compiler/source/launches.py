"""Writes the Python launch that corresponds to each `<<<...>>>` of the host code."""

import ast
import keyword
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .outline import Outline
from .tokens import Token, closer, line_of, outermost, spell, split, texts

_SIZES = {
    "char": 1, "bool": 1, "short": 2, "half": 2, "__half": 2, "int": 4, "unsigned": 4, "unsigned int": 4, "float": 4,
    "double": 8, "size_t": 8, "long long": 8, "float2": 8, "float4": 16,
    **{f"{sign}int{bits}_t": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip
_NUMBER_TYPE = r"(?:unsigned|int|long|float|double|size_t|u?int\d+_t)"
# From C++ to Python, in order.
_REWRITES = (
    (r"\b\w+_cast\s*<[^()]*>\s*(?=\()|\bthrust::raw_pointer_cast\s*(?=\()|\bdim3\s*(?=\()", ""),
    (r"\bdim3\s*\{([^{}]*)\}", r"(\1)"),
    (r"(\.|->)(\w*data(_ptr)?|get|contiguous|packed_accessor\w*)\s*(<[^()]*>)?\(\)", ""),
    (rf"\((?:[\w:<> ]+\*+\s*|(?:{_NUMBER_TYPE} ?)+)\)\s*(?=[\w(&])", ""),
    (r"^\(([\w.]+)\)$", r"\1"),
    (r"^&\s*([\w.]+)\[([^][]*)\]$", r"\1[\2:]"),
    (r"^&\s*|\b\w+::", ""),
    (r"(?<![\w.])(\d+\.\d*(?:[eE][+-]?\d+)?|\.\d+|\d+[eE][+-]?\d+)[fF]\b", r"\1"),
    (r"\b(\d+|0x[\da-fA-F]+)[uUlL]+\b", r"\1"),
    (r"\b(nullptr|NULL)\b", "None"), (r"\btrue\b", "True"), (r"\bfalse\b", "False"), ("->", "."),
    (r"^([^?]+?)\s*\?\s*([^?:]+?)\s*:\s*(.+)$", r"\2 if \1 else \3"),
    ("&&", "and"), (r"\|\|", "or"), ("!(?!=)", "not "),
)  # fmt: skip
_OPERATORS = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.LShift: lambda value, count: value << min(count, 64), ast.RShift: operator.rshift,
}  # fmt: skip

_CHANGE = re.compile(r"=(?!=)|[-+*/%|&]=|\+\+|--|<<=|>>=")

Value = int | tuple[int, ...]


def python_launches(file: Outline, host_tokens: set[Token]) -> Iterator[str]:
    outer = {name: _python(macro.body) for name, macro in file.macros.items() if macro.parameters is None}
    constants = (
        item for item in file.items if item.kind == "variable" and {"const", "constexpr"} & set(texts(item.head))
    )
    outer |= _definitions([token for item in constants for token in item.tokens])
    places = [item.tokens for item in file.items if not host_tokens.isdisjoint(item.tokens)]
    for tokens in places + [macro.body for macro in file.macros.values()]:
        found = [(token, launch) for index, token in enumerate(tokens) if (launch := _launch_at(tokens, index))]
        definitions = outer | _definitions(tokens) if found else {}
        for token, (call, sizes) in found:
            known = [f"{name} = {value}" for name in sizes if (value := _value(name, definitions)) is not None]
            yield f"{call}  # line {line_of(file.text, token.start)}" + ": " * bool(known) + ", ".join(known)


def _launch_at(tokens: Sequence[Token], index: int) -> tuple[str, list[str]] | None:
    """The call in Python, and the names that its sizes use."""
    if texts(tokens[index : index + 3]) != ["<"] * 3 or {"operator", "##"} & set(texts(tokens[index - 2 : index])):
        return None
    for first, _ in outermost(tokens, index + 3):
        if tokens[first].text == ";":
            break
        if texts(tokens[first : first + 4]) == [">", ">", ">", "("]:
            sizes = [_python(part) for part in split(tokens[index + 3 : first])]
            while len(sizes) > 2 and sizes[-1] in ("0", "None"):
                sizes.pop()
            arguments = map(_python, split(tokens[first + 4 : closer(tokens, first + 3)]))
            names = dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z_]\w*", " ".join(sizes)))
            return f"{_kernel(tokens, index - 1)}[{', '.join(sizes)}]({', '.join(arguments)})", list(names)
    return None


def _kernel(tokens: Sequence[Token], last: int) -> str:
    if tokens[last].text != ">":
        return tokens[last].text
    for first in range(last - 1, max(last - 200, 0), -1):
        if tokens[first].text == "<" and closer(tokens, first) == last:
            arguments = [spell(part) for part in split(tokens[first + 1 : last])]
            if arguments == ["scalar_t"]:  # PyTorch's dispatch on the dtype is what deduction does here
                return tokens[first - 1].text
            quoted = ", ".join(argument if argument.isdigit() else f'"{argument}"' for argument in arguments)
            return f"{tokens[first - 1].text}.specialize({quoted})"
    return "kernel"


def _python(tokens: Sequence[Token]) -> str:
    text = re.sub(r"sizeof\s*\(([\w ]+)\)", lambda match: str(_SIZES.get(match[1], match[0])), spell(tokens))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    if not re.search(r"\d\.|\.\d|\b(float|double)\b", spell(tokens).replace("sizeof(float)", "")):
        text = text.replace("/", "//")
    return text + "_" * (keyword.iskeyword(text) and text.islower())


def _definitions(tokens: Sequence[Token]) -> dict[str, str]:
    """In Python, the value of each integer or dim3; an empty text unless it is given a value just once."""
    found: dict[str, str] = {}
    for index in range(1, len(tokens) - 2):
        before, name, after, then = texts(tokens[index - 1 : index + 3])
        declared = name.isidentifier() and re.fullmatch(r"dim3|auto|unsigned|long|size_t|u?int\d*(_t)?|,", before)
        constructed = before in ("dim3", ",") and after in ("(", "{") and _in_dim3(tokens, index)
        if declared and (after == "=" or constructed):
            ends = (first for first, _ in outermost(tokens, index + 1) if tokens[first].text in (",", ";", ")"))
            value = _python(tokens[index + 1 + (after == "=") : next(ends, index)]).replace("{", "(").replace("}", ")")
            found[name] = value if found.get(name, value) == value else ""
        elif _CHANGE.match("".join(texts(tokens[index + 1 : index + 4]))) or before in (
            "int",
            "size_t",
            "dim3",
            "unsigned",
            "&",
        ):
            found[tokens[index - 2].text if before == "." else name] = ""
        elif name + after in ("++", "--"):
            found[then] = ""
    return found


def _in_dim3(tokens: Sequence[Token], index: int) -> bool:
    """Whether this is within a statement such as `dim3 block(16, 16), grid(4, 4);`."""
    return "dim3" in " ".join(texts(tokens[max(index - 60, 0) : index])).rpartition(";")[2]


def _value(name: str, definitions: dict[str, str]) -> Value | None:
    known: dict[str, Value] = {}

    def evaluate(node: ast.expr) -> Value:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(word):
                if word not in known:
                    known[word] = evaluate(ast.parse(definitions[word], mode="eval").body)
                return known[word]
            case ast.Tuple(parts):
                return tuple(map(integer, parts))
            case ast.Attribute(owner, "x" | "y" | "z" as axis):
                sides = evaluate(owner)
                return (*(sides if isinstance(sides, tuple) else (sides,)), 1, 1)["xyz".index(axis)]
            case ast.BinOp(left, sign, right):
                return int(_OPERATORS[type(sign)](integer(left), integer(right)))  # type: ignore[operator]
        raise ValueError

    def integer(node: ast.expr) -> int:
        if not isinstance(value := evaluate(node), int) or abs(value) >> 64:
            raise ValueError
        return value

    with suppress(KeyError, ValueError, SyntaxError, ArithmeticError, RecursionError):
        return evaluate(ast.Name(name))
    return None
