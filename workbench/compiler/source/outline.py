"""The top-level declarations of a file, told apart by their brackets alone, so that macros cannot derail it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .tokens import Directive, Token, closer, outermost, spell, split, texts, tokenize

CLASS_KEYS = {"struct", "class", "union", "enum"}
# Followed by parentheses that are not a parameter list.
ATTRIBUTES = {
    "__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__align__", "alignas", "__attribute__", "__declspec",
    "decltype", "noexcept", "requires", "throw", "static_assert", "asm", "_Pragma", "__builtin_align__",
}  # fmt: skip
TYPE_WORDS = {
    "void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto", "const",
    "volatile", "typename", "__restrict__", "__restrict", "__grid_constant__", *CLASS_KEYS,
}  # fmt: skip
SPECIFIERS = {
    "typedef", "using", "template", "static", "extern", "inline", "constexpr", "consteval", "const", "volatile",
    "friend", "explicit", "virtual", "typename", "__host__", "__forceinline__", "__inline__", "__noinline__",
    *CLASS_KEYS, *ATTRIBUTES,
}  # fmt: skip


class Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Token]


@dataclass(eq=False)
class Item:
    """One declaration."""

    kind: str  # "function", "type", "variable", or "other": a static_assert, a using-directive, a macro call
    tokens: list[Token]
    scope: tuple[str, ...]
    name: str = ""
    head: list[Token] = field(default_factory=list)  # all before the body or initialiser
    template: list[list[Token]] | None = None  # the parameters; empty for a specialisation or instantiation
    parameters: list[list[Token]] = field(default_factory=list)
    body: list[Token] = field(default_factory=list)  # with its braces
    members: list["Item"] = field(default_factory=list)

    @property
    def qualified_name(self) -> str:
        return "::".join((*self.scope, self.name))

    @property
    def declared_names(self) -> set[str]:
        """The names by which other code may use this."""
        if self.kind == "function":
            return {self.name}
        enumerators = split(self.body[1:-1]) if "enum" in texts(self.head) else []
        first, *more = split(self.tokens)
        typed = [[Token("int", 0), *part] for part in more + enumerators]
        return {self.name, *map(declarator_name, [first, *typed])} - {"", *SPECIFIERS, *TYPE_WORDS}

    @property
    def before_name(self) -> list[str]:
        """The words of the head up to the name, without what stands in brackets."""
        words = [self.head[first].text for first, _ in outermost(self.head) if self.head[first].text not in ("<", "~")]
        return words[: len(words) - 1 - words[::-1].index(self.name)] if self.name in words else []

    @property
    def owner(self) -> str:
        """The class or namespace of which this is a member."""
        words = self.before_name
        return words[-2] if len(words) > 1 and words[-1] == "::" else "".join(self.scope[-1:])

    @property
    def identity(self) -> tuple[str, str, int]:
        """What a declaration has in common with its definition, and seldom with anything else."""
        name = "".join(texts(self.head)).partition(self.name)[2].partition("(")[0] if self.name == "operator" else ""
        return self.owner, self.name + name, len(self.parameters)


@dataclass
class Outline:
    text: str
    tokens: list[Token]
    directives: list[Directive]
    macros: dict[str, Macro]
    items: list[Item]


def outline(text: str, known_macros: Mapping[str, Macro]) -> Outline:
    tokens, directives = tokenize(text)
    definitions = [directive.tokens for directive in directives if directive.name == "define" and directive.tokens]
    # Of `#define HD __host__ __device__` and the empty HD for other compilers, the first is the one in force.
    definitions.sort(key=lambda words: not {"__device__", "__global__"}.isdisjoint(texts(words[1:])))
    macros = {words[0].text: _macro(words) for words in definitions}
    return Outline(text, tokens, directives, macros, list(items_in(tokens, {**known_macros, **macros})))


def _macro(tokens: list[Token]) -> Macro:
    if len(tokens) > 1 and tokens[1] == ("(", tokens[0].end):
        last = closer(tokens, 1)
        return Macro([spell(part) for part in split(tokens[2:last])], tokens[last + 1 :])
    return Macro(None, tokens[1:])


def expand(call: Item, macro: Macro) -> list[Token]:
    """What one call of a macro stands for; macros inside it stay as they are."""
    arguments = dict(zip(macro.parameters or (), map(spell, split(call.tokens[2:-1]))))
    text = re.sub(r"\w+", lambda word: arguments.get(word[0], word[0]), spell(macro.body))
    return tokenize(re.sub(r"\s*##\s*", "", text))[0]


def declarator_name(tokens: Sequence[Token]) -> str:
    """`x` in `const float* x`, `float (*x)[4]` and `int x = 3`; nothing in `unsigned int`."""
    name, after_type = "", False
    for first, last in outermost(tokens):
        text = tokens[first].text
        if text == "=":
            break
        if text == "(" and last > first + 1 and tokens[first + 1].text in ("*", "&"):
            return declarator_name(tokens[first + 1 : last])
        if text.isidentifier() and text not in TYPE_WORDS and text not in ATTRIBUTES:
            name, after_type = (text if after_type else ""), True
        elif text == "::":
            name, after_type = "", False
        elif text in ("*", "&", "&&", "...") or text in TYPE_WORDS - {"const", "volatile", "__grid_constant__"}:
            name, after_type = "", True
    return name


def items_in(tokens: list[Token], macros: Mapping[str, Macro], scope: tuple[str, ...] = ()) -> Iterator[Item]:
    index = 0
    while index < len(tokens):
        ahead = " ".join(texts(tokens[index : index + 12]))
        if opening := re.match(r'(?:(?:inline )?namespace ((?:\w+ (?::: )?)*)|extern "C(?:\+\+)?" )\{', ahead):
            brace = index + opening[0].count(" ")
            last = closer(tokens, brace)
            if len(scope) < 64:
                yield from items_in(
                    tokens[brace + 1 : last], macros, scope + tuple(re.findall(r"\w+", opening[1] or ""))
                )
            index = last + 1
        elif label := re.match(r"[;}]|(public|private|protected) :", ahead):
            index += 1 + bool(label[1])
        else:
            item = _macro_call(tokens, index, macros, scope) or _declaration(tokens, index, macros, scope)
            yield item
            index += len(item.tokens)


def _macro_call(tokens: list[Token], index: int, macros: Mapping[str, Macro], scope: tuple[str, ...]) -> Item | None:
    """A call that is a whole declaration, with or without a semicolon."""
    name = tokens[index].text
    called = texts(tokens[index + 1 : index + 2]) == ["("]
    last = closer(tokens, index + 1) if called else index
    following = texts(tokens[last + 1 : last + 2])
    if name in macros:
        body = texts(macros[name].body)
        whole = _ends_declaration(name, macros) or (called and (following == [";"] or (body and body[0] in macros)))
    else:
        whole = called and name.isupper() and following not in (["{"], [":"]) and len(name) > 3
    return Item("other", tokens[index : last + 1], scope, name) if whole and following != ["{"] else None


def _ends_declaration(name: str, macros: Mapping[str, Macro]) -> bool:
    """Whether a macro ends in `}` or `;`, or in the call of another that does."""
    seen, body = set(), list[Token]()
    while name in macros and name not in seen:
        seen.add(name)
        body = macros[name].body
        name = next((body[a].text for a, _ in reversed(list(outermost(body))) if body[a].text != "("), "")
    return texts(body[-1:]) in (["}"], [";"])


def _declaration(tokens: list[Token], start: int, macros: Mapping[str, Macro], scope: tuple[str, ...]) -> Item:
    item = Item("variable", [], scope)
    head_end = None
    is_class = initialised = False
    signature_over = ""  # the `:` or `->` that ended it
    last = start
    for first, last in outermost(tokens, start):
        text, before = tokens[first].text, tokens[first - 1].text if first > start else ""
        in_operator = item.name == "operator" and item.kind != "function"
        if text == ";":
            break
        if initialised:
            continue
        if before == "template" and item.template is None:
            item.template = split(tokens[first + 1 : last])
        if text == "{" and item.kind == "function" and not (signature_over == ":" and before not in (")", "}")):
            item.body, head_end = tokens[first : last + 1], head_end or first
            break
        if text == "{" and item.kind != "function":
            item.body, head_end, initialised = tokens[first : last + 1] if is_class else [], first, True
        elif text == "=" and not in_operator:
            head_end, initialised = first, True
        elif text in (":", "->") and not in_operator:
            signature_over = text
        elif signature_over:
            continue
        elif text in CLASS_KEYS:
            is_class = True
        elif text == "(" and before not in ATTRIBUTES and (in_operator or _is_parameter_list(tokens, first, macros)):
            item.kind, item.parameters = "function", split(tokens[first + 1 : last])
        elif text.isidentifier() and item.kind != "function" and not in_operator and text not in ATTRIBUTES:
            item.name = item.name if text == "final" else text
    item.tokens = tokens[start : last + 1]
    item.head = tokens[start : head_end or last]
    _classify(item, is_class, macros)
    return item


def _is_parameter_list(tokens: list[Token], index: int, macros: Mapping[str, Macro]) -> bool:
    before = tokens[index - 1].text if index else ""
    if before in TYPE_WORDS or not (before.isidentifier() or before == ">"):
        return False
    last = closer(tokens, index)
    following = tokens[last + 1].text if last + 1 < len(tokens) else ""
    is_macro = before in macros or before.isupper()  # `void BOUNDS(256) scan(...)`
    return following != "(" and not (is_macro and following.isidentifier() and following not in ("const", "noexcept"))


def _classify(item: Item, is_class: bool, macros: Mapping[str, Macro]) -> None:
    head = texts(item.head)
    if head[:1] in (["static_assert"], ["namespace"]) or (head[:1] == ["using"] and "=" not in texts(item.tokens)):
        item.kind = "other"
    elif {"typedef", "using", "concept"} & set(head) or (is_class and item.kind != "function" and _is_type(item)):
        item.kind = "type"
        if item.body and "enum" not in head and len(item.scope) < 64:
            item.members = list(items_in(item.body[1:-1], macros, (*item.scope, item.name)))
    elif item.kind == "function" and not item.body and any(p and p[0].text[0].isdigit() for p in item.parameters):
        item.kind = "variable"  # `dim3 block(16, 16);`
    if [texts(parameter) for parameter in item.parameters] == [["void"]]:
        item.parameters = []


def _is_type(item: Item) -> bool:
    """As against `struct timeval start;`."""
    return bool(item.body) or item.template is not None or len(item.head) <= 2 or item.head[0].text == "enum"
