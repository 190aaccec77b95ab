"""Parse the operands of an instruction, and the values of an initialiser."""

import operator
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .syntax import Address, FloatBits, Operand, Register, Symbol
from .tokens import Tokens

_FLOAT_BITS = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")
_NAME = re.compile(r"[A-Za-z_$%][\w$.:]*")
_COMPONENTS = {name: position for names in ("xyzw", "rgba") for position, name in enumerate(names)}
_WORD = 2**64
# Constant expressions: each operator's precedence and meaning.
_OPERATORS: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: int(a / b) if b else 0),
}


@dataclass
class Scope:
    """The names declared between one pair of braces."""

    outer: "Scope | None" = None
    suffix: str = ""  # makes this scope's names unique in their function
    registers: dict[str, Register | tuple[Register, ...]] = field(default_factory=dict)
    ranges: dict[str, tuple[int, str]] = field(default_factory=dict)  # `%r<9>` is {"%r": (9, "b32")}
    symbols: dict[str, str] = field(default_factory=dict)  # variables and labels, to their unique names

    def register(self, name: str) -> Register | tuple[Register, ...] | None:
        if known := self.registers.get(name):
            return known
        # The declared prefix may itself end in digits.
        for cut in range(max(len(name.rstrip("0123456789")), len(name) - 9), len(name)):
            declared, number = self.ranges.get(name[:cut]), name[cut:]
            if declared and (number == "0" or number[0] != "0") and int(number) < declared[0]:
                self.registers[name] = register = Register(name + self.suffix, declared[1])
                return register
        return self.outer.register(name) if self.outer else None

    def symbol(self, name: str) -> str:
        return self.symbols.get(name) or (self.outer.symbol(name) if self.outer else name)


class OperandReader:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.scope = Scope()
        self.selectors: list[str] = []  # of the video instructions: `%r1.b0`, `-%r1`

    def operand(self) -> Operand:
        tokens = self.tokens
        if tokens.is_lone():
            return self._term()
        if tokens.accept("["):
            return self._address()
        if tokens.accept("{"):
            return self._list("}")
        first = self._expression(2)
        if isinstance(first, int):
            return self._continue(first, 1)
        return (first, self._term()) if tokens.accept("|") else first

    def integer(self) -> int:
        value = self._expression(1)
        if not isinstance(value, int):
            self.tokens.fail("expected a whole number")
        return value

    def name(self) -> str:
        name = self.tokens.take()
        if not _NAME.fullmatch(name):
            self.tokens.fail(f"expected a name, but found `{name[:40]}`")
        return name

    def call_operand(self) -> Operand:
        return self._list(")") if self.tokens.accept("(") else self._term()

    def initialiser(self) -> list[Operand]:
        """One value for each element. `0xFF00(name)`, one byte of an address, becomes (mask, symbol)."""
        tokens = self.tokens
        if tokens.accept("{"):
            values: list[Operand] = []
            while not tokens.accept("}"):
                values += self.initialiser()
                if tokens.peek() != "}":
                    tokens.expect(",")
            return values
        value = self._expression(1)
        if isinstance(value, int) and tokens.accept("("):
            value = (value, self._expression(1))
            tokens.expect(")")
        return [value]

    def _list(self, closer: str) -> tuple[Operand, ...]:
        items = []
        while not self.tokens.accept(closer):
            items.append(self._expression(1))
            if self.tokens.peek() != closer:
                self.tokens.expect(",")
        return tuple(items)

    def _address(self) -> Address:
        tokens = self.tokens
        base = self._expression(1)
        offset = self.integer() if tokens.peek() in ("+", "-") else 0
        coordinates: list[Operand] = []
        while tokens.accept(","):
            coordinates += self._list("}") if tokens.accept("{") else [self._term()]
        tokens.expect("]")
        if isinstance(base, int):
            return Address(None, base + offset)
        if isinstance(base, Symbol):
            return Address(Symbol(base.name), base.offset + offset, tuple(coordinates))
        if not isinstance(base, Register):
            tokens.fail("an address is a register, a variable or a whole number")
        return Address(base, offset, tuple(coordinates))

    def _expression(self, lowest: int) -> Operand:
        value = self._term()
        if isinstance(value, int):
            return self._continue(value, lowest)
        if isinstance(value, Symbol) and self.tokens.peek() in ("+", "-"):
            return Symbol(value.name, value.offset + self.integer())
        return value

    def _continue(self, value: int, lowest: int) -> int:
        while (entry := _OPERATORS.get(self.tokens.peek())) and entry[0] >= lowest:
            self.tokens.take()
            right = self._expression(entry[0] + 1)
            if not isinstance(right, int):
                self.tokens.fail("only whole numbers can be combined in an operand")
            value = (entry[1](value, right) + _WORD // 2) % _WORD - _WORD // 2
        return value

    def _term(self) -> Operand:
        tokens = self.tokens
        token = tokens.take()
        if token[0].isdigit() or (token[0] == "." and token[1:2].isdigit()):
            return self._number(token)
        if register := self.scope.register(token):
            return register
        if token in ("-", "+", "~", "!"):
            return self._unary(token, self._term())
        if token == "(" or (token == "generic" and tokens.accept("(")):
            value = self._expression(1)
            tokens.expect(")")
            return value
        if not _NAME.fullmatch(token):
            tokens.fail(f"expected an operand, but found `{token[:40]}`")
        stem, _, selector = token.partition(".")
        if selector and (register := self.scope.register(stem)):
            if isinstance(register, Register):
                self.selectors.append(selector)
                return register
            if _COMPONENTS.get(selector, 4) < len(register):
                return register[_COMPONENTS[selector]]
        return 32 if token == "WARP_SZ" else Symbol(self.scope.symbol(token))

    def _unary(self, sign: str, value: Operand) -> Operand:
        if isinstance(value, int):
            return {"-": -value, "+": value, "~": ~value, "!": int(not value)}[sign]
        if isinstance(value, FloatBits) and sign in "+-":
            return FloatBits(value.pattern ^ ((sign == "-") << (value.bits - 1)), value.bits)
        if isinstance(value, Register) and sign == "!":
            return replace(value, negated=not value.negated)
        if not (isinstance(value, Register) and sign == "-"):
            self.tokens.fail(f"`{sign}` cannot stand before this operand")
        self.selectors.append("neg")
        return value

    def _number(self, token: str) -> int | FloatBits:
        if _FLOAT_BITS.fullmatch(token):
            return FloatBits(int(token[2:], 16), 4 * (len(token) - 2))
        digits = token.rstrip("Uu")
        try:
            if digits.isdigit():
                value = int(digits, 8 if digits[0] == "0" else 10)
            elif token[:2].lower() != "0x" and re.search("[.eE]", token):
                return FloatBits(int.from_bytes(struct.pack("<d", float(token)), "little"), 64)
            else:
                value = int(digits, 0)
        except ValueError:
            self.tokens.fail(f"`{token[:40]}` is not a number")
        if value >= _WORD:
            self.tokens.fail(f"`{token[:40]}` does not fit in 64 bits")
        return value
