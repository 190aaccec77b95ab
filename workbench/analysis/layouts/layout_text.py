"""Read layouts as CuTe prints them, such as `(_4,(_2,_2)):(_2,(_1,_8))` and `Sw<3,0,3> o _0 o (_8,_8):(_8,_1)`."""

import re
from typing import Any, NamedTuple, NoReturn

from tensor_layouts import ComposedLayout, Layout, Swizzle

from ...errors import ArgumentError

_LONGEST_TEXT = 4000
_DEEPEST = 24
_LARGEST_NUMBER = 1 << 53
_TOKEN = re.compile(
    r"""(?P<pointer>_?(?:[gsr]mem_)?ptr\[(?P<bits>[0-9]{1,3})b\]\((?P<address>0x[0-9a-fA-F]{1,16}|unset|\(nil\))\))
      | (?P<number>_?-?[0-9]+) | (?P<word>o(?=[_0-9]|Sw)|[A-Za-z][A-Za-z0-9_]*) | (?P<symbol>\S)""",
    re.VERBOSE,
)
IntTuple = int | tuple["IntTuple", ...]


class Parsed(NamedTuple):
    layout: Any  # a Layout, a ComposedLayout or a lone Swizzle
    element_bits: int | None  # if the text has a pointer, which tells


def parse_layouts(text: str) -> list[Parsed]:
    """The layouts in `text`: one, or several with `vs`, a comma, a semicolon or a space between them."""
    if len(text) > _LONGEST_TEXT:
        raise ArgumentError(f"layout: the text has {len(text):,} characters, and the limit is {_LONGEST_TEXT:,}.")
    return _Parser(text).layouts()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = re.sub(r"[\s\ufeff]", " ", text).strip()
        self.tokens = list(_TOKEN.finditer(self.text))
        self.at = 0
        self.element_bits: int | None = None
        self.check_parentheses()

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.at if at is None else at
        column = self.tokens[at].start() if at < len(self.tokens) else len(self.text)
        start = max(0, column - 80)
        raise ArgumentError(f"layout: {problem}\n  {self.text[start : column + 30]}\n  {' ' * (column - start)}^")

    def peek(self) -> str:
        return self.tokens[self.at][0] if self.at < len(self.tokens) else ""

    def next_is(self, kind: str) -> bool:
        return self.at < len(self.tokens) and self.tokens[self.at][kind] is not None

    def accept(self, *texts: str) -> bool:
        found = self.peek() in texts
        self.at += found
        return found

    def expect(self, text: str, wanted: str = "") -> None:
        if not self.accept(text):
            self.unexpected(wanted or f"`{text}`")

    def unexpected(self, wanted: str) -> NoReturn:
        if self.peek() == "@" or self.peek() == "ArithTuple":
            self.fail("this layout gives coordinates (as in `_1@0`), not offsets, so it cannot be drawn.")
        self.fail(f"expected {wanted}, but {f'found `{self.peek()[:30]}`' if self.peek() else 'the text ends'}.")

    def check_parentheses(self) -> None:
        depth = compositions = 0
        for at, token in enumerate(self.tokens):
            depth += (token[0] == "(") - (token[0] == ")")
            compositions += token[0] == "o"
            if max(depth, compositions) > _DEEPEST:
                self.fail(f"nesting is limited to {_DEEPEST} levels.", at)

    def layouts(self) -> list[Parsed]:
        found: list[Parsed] = []
        while True:
            self.element_bits = None
            layout = self.composition()
            found.append(Parsed(layout, self.element_bits))
            if not self.peek():
                return found
            another_follows = self.peek() != ":" and any(token[0] == ":" for token in self.tokens[self.at :])
            if not self.accept("vs", ";") and not (another_follows and self.accept(",")):
                if not another_follows or self.tokens[self.at].start() == self.tokens[self.at - 1].end():
                    self.unexpected("the end of the layout")

    def composition(self) -> Any:
        """`outer o inner`, or `outer o offset o inner`."""
        if self.next_is("pointer"):
            self.pointer()
            self.expect("o")
        outer = self.term()
        composed = self.accept("o", "∘")
        offset = 0
        if isinstance(outer, Swizzle) and self.next_is("pointer"):
            outer, offset = self.swizzle_of_elements(outer)
            self.expect("o")
        elif not composed:
            return outer
        elif self.accept("{"):
            offset = self.number()
            self.expect("}")
            self.expect("o")
        elif self.next_is("number") and [token[0] for token in self.tokens[self.at + 1 : self.at + 2]] != [":"]:
            offset = self.number()
            self.expect("o", "`o` and a layout after the offset")
        start = self.at
        inner = self.composition()
        if isinstance(inner, Swizzle) and not isinstance(outer, Layout):
            self.fail("a swizzle has no shape: end with a layout, as in Sw<3,0,3> o (8,8):(8,1).", start)
        return ComposedLayout(outer, inner, offset=offset)

    def term(self) -> Any:
        if self.accept("Sw", "Swizzle"):
            return self.swizzle()
        if self.encloses_a_layout():
            self.expect("(")
            inner = self.composition()
            self.expect(")")
            return inner
        if self.peek() != "(" and not self.next_is("number"):
            self.unexpected("a layout, such as (4,8):(8,1)")
        is_alone = self.at == 0
        shape = self.shape()
        if is_alone and not self.peek():
            return Layout(shape)  # column-major, as in CuTe's make_layout
        self.expect(":", "`:` and the strides")
        return Layout(shape, self.stride(shape))

    def encloses_a_layout(self) -> bool:
        """Whether a `(` here opens a whole layout, as tensor-layouts prints them, and not a shape."""
        depth, has_layout = 0, False
        for token in self.tokens[self.at :]:
            depth += (token[0] == "(") - (token[0] == ")")
            if depth <= 0:
                return has_layout
            has_layout |= token[0] in (":", "Sw", "Swizzle")
        return False

    def number(self) -> int:
        if not self.next_is("number"):
            self.unexpected("a number")
        value = int(self.peek().removeprefix("_"))
        if abs(value) > _LARGEST_NUMBER:
            self.fail("this number is too large.")
        self.at += 1
        return value

    def shape(self) -> IntTuple:
        if not self.accept("("):
            if (extent := self.number()) < 1:
                self.fail("an extent must be 1 or more.", self.at - 1)
            return extent
        modes = [self.shape()]
        while self.accept(",") and self.peek() != ")":
            modes.append(self.shape())
        self.expect(")", "`,` or `)`")
        return tuple(modes)

    def stride(self, shape: IntTuple) -> IntTuple:
        """The strides, which must be nested just as `shape` is."""
        if isinstance(shape, int):
            if self.peek() == "(":
                self.fail(f"the shape has the single extent {shape} here, so the stride must be one number.")
            return self.number()
        mismatch = f"the shape has {written(shape)} here, so the strides must be {len(shape)} in parentheses."
        if self.next_is("number"):
            self.fail(mismatch)
        self.expect("(", "the strides")
        strides: list[IntTuple] = []
        for mode in shape:
            if self.peek() == ")":
                self.fail(mismatch)
            if strides:
                self.expect(",")
            strides.append(self.stride(mode))
        if self.accept(",") and self.peek() not in (")", ""):
            self.fail(mismatch)
        self.expect(")")
        return tuple(strides)

    def swizzle(self) -> Swizzle:
        closer = ")" if self.peek() == "(" else ">"
        self.expect("(" if closer == ")" else "<")
        start, numbers = self.at, []
        for follower in (",", ",", closer):
            numbers.append(self.number())
            self.expect(follower, f"`{follower}`, as in Sw<bits,base,shift>")
        bits, base, shift = numbers
        if min(bits, base) < 0 or bits + base + abs(shift) > 52:
            self.fail("a swizzle's bits and base cannot be negative, and it must stay within 52 bits.", start)
        if abs(shift) < bits:
            self.fail(f"the shift must be at least {bits}, or the swizzle's two fields of bits overlap.", start + 4)
        return Swizzle(bits, base, shift)

    def pointer(self) -> tuple[int, int]:
        """The bits in an element, and the address."""
        token = self.tokens[self.at]
        bits = self.element_bits = int(token["bits"])
        if bits.bit_count() != 1:
            self.fail("the bits in an element must be a power of two.")
        self.at += 1
        return bits, int(token["address"], 16) if token["address"].startswith("0x") else 0

    def swizzle_of_elements(self, of_bytes: Swizzle) -> tuple[Swizzle, int]:
        """A swizzle in front of a pointer acts on byte addresses. Restate it, and the address, in elements."""
        bits, address = self.pointer()
        base = of_bytes.base + 3 - (bits.bit_length() - 1)
        if base < 0:
            self.fail("this swizzle would split elements of that size.", self.at - 1)
        period = 1 << (of_bytes.bits + of_bytes.base + abs(of_bytes.shift))
        return Swizzle(of_bytes.bits, base, of_bytes.shift), address % period * 8 // bits


def written(layout: Any) -> str:
    """A layout, or a shape, in CuTe's notation."""
    if isinstance(layout, Layout):
        return f"{written(layout.shape)}:{written(layout.stride)}"
    if isinstance(layout, Swizzle):
        return f"Sw<{layout.bits},{layout.base},{layout.shift}>"
    if isinstance(layout, ComposedLayout):
        outer = f"({written(layout.outer)})" if isinstance(layout.outer, ComposedLayout) else written(layout.outer)
        return f"{outer} o {layout.offset} o {written(layout.inner)}"
    if isinstance(layout, tuple):
        return f"({','.join(map(written, layout))})"
    return getattr(layout, "__name__", None) or str(layout)
