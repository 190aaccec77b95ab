"""What a PTX module is made of."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

TYPE_BITS = {
    "pred": 1, "b128": 128, "f16": 16, "f16x2": 32, "bf16": 16, "bf16x2": 32, "tf32": 32, "f32": 32, "f64": 64,
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
}  # fmt: skip


class Location(NamedTuple):
    file: str
    line: int
    column: int


@dataclass(frozen=True, slots=True)
class Register:
    """A declared register. `name` is unique within its function, even where braces shadow it."""

    name: str
    type: str
    negated: bool = False  # `!p`


@dataclass(frozen=True, slots=True)
class Symbol:
    """A variable, label, function or special register (`%tid.x`), or the sink `_`."""

    name: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class FloatBits:
    """A float literal: `0f3F800000` has 32 bits; `0d...` and decimals have 64."""

    pattern: int
    bits: int


@dataclass(frozen=True, slots=True)
class Address:
    """`[base + offset]`, or `[base, {coordinates}]` for a tensor map."""

    base: "Register | Symbol | None"
    offset: int = 0
    coordinates: "tuple[Operand, ...]" = ()


# A tuple is a vector `{a, b}`, a pair `p|q`, or a call's list `(a, b)`.
Operand: TypeAlias = Register | Symbol | FloatBits | Address | int | tuple["Operand", ...]


@dataclass(slots=True)
class Instruction:
    opcode: str  # with its modifiers: "ld.global.v4.f32"
    operands: tuple[Operand, ...]
    guard: Register | None
    ptx_line: int
    locations: tuple[Location, ...]  # the innermost first, then each call that it was inlined at

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def modifiers(self) -> list[str]:
        return self.opcode.split(".")[1:]


@dataclass
class Variable:
    """A variable or parameter in some state space."""

    name: str
    space: str  # "global", "const", "shared", "local" or "param"
    type: str
    size: int  # in bytes; 0 for `extern __shared__`
    align: int
    is_array: bool = False
    is_pointer: bool = False  # a parameter marked `.ptr`
    is_extern: bool = False
    initial: tuple[Operand, ...] = ()  # flattened, one for each element


@dataclass
class Function:
    name: str
    is_entry: bool
    parameters: list[Variable]
    returns: list[Variable]
    ptx_line: int
    is_defined: bool = False
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # index of the instruction that follows
    branch_targets: dict[str, list[str]] = field(default_factory=dict)  # tables for `brx.idx`
    variables: dict[str, Variable] = field(default_factory=dict)
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)  # "maxntid", "reqntid" and the like


@dataclass
class Module:
    text: str
    version: str = ""
    target: str = ""  # "sm_90a"
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)

    @property
    def entries(self) -> dict[str, Function]:
        return {name: function for name, function in self.functions.items() if function.is_entry}

    @property
    def shared_variables(self) -> dict[str, Variable]:
        scopes = (self.variables, *(function.variables for function in self.functions.values()))
        return {symbol: each for scope in scopes for symbol, each in scope.items() if each.space == "shared"}
