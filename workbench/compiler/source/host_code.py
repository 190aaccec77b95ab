"""Tells host code from device code. NVRTC compiles only the second, so the first is blanked out where it stands.

Unmarked functions and variables are plainly host code. For the rest, such as types, constants and what macros make,
the compiler is the judge: whatever does not compile, and device code compiles without, is host code too.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

from .includes import SourceFile
from .outline import SPECIFIERS, Item, Macro, expand, items_in
from .tokens import Token, texts

_DEVICE_MARKS = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
# Libraries hide the marks behind macros of their own, such as CUTE_HOST_DEVICE.
_LIBRARY_MARK = re.compile(r"[A-Z_0-9]*(DEVICE|GLOBAL|KERNEL)[A-Z_0-9]*")
_CONSTANT_WORDS = {"const", "constexpr", "consteval"}


def mark_meant(word: str) -> str | None:
    """The mark that this word is a misspelling of."""
    bare = [mark.strip("_") for mark in sorted(_DEVICE_MARKS)]
    close = get_close_matches(word.strip("_").lower(), bare, n=1, cutoff=0.8)
    return f"__{close[0]}__" if close and word not in _DEVICE_MARKS else None


class HostCode:
    def __init__(self, files: Sequence[SourceFile], macros: Mapping[str, Macro], default_device: bool) -> None:
        self._macros, self._files, self._default_device = macros, files, default_device
        self._kernel_marks = self._spellings({"__global__"})
        self._device_marks = self._spellings(_DEVICE_MARKS)
        items = [item for file in files for item in file.outline.items]
        self._marked = {item for item in _with_members(items) if self._has_mark(item)}
        self._device_functions = {item.identity for item in self._marked}
        self._needed, self._mentioned = self._reachable(items)
        parts = _with_members(made for item in items for made in self._made_by(item))
        self.is_program = any(part.kind == "function" and part.body and self._is_host(part, False) for part in parts)
        self.items: dict[SourceFile, list[Item]] = {file: list(self._host_items(file)) for file in files}
        self.on_trial: set[Item] = set()  # left out, to see whether device code compiles without them
        self.left_out: set[Item] = set()  # device code that NVRTC cannot compile

    @property
    def plain_constants(self) -> set[str]:
        """The names of the unmarked scalars, which the compiler folds into the code."""
        variables = [item for file in self._files for item in file.outline.items if item.kind == "variable"]
        plain = [item for item in variables if item not in self._marked and "[" not in texts(item.head)]
        return {name for item in plain for name in item.declared_names} - {item.name for item in self._marked}

    def kernels(self, file: SourceFile) -> Iterator[tuple[Item, Item]]:
        """Each kernel, with the item of the file that holds it: itself, or the call of a macro that makes it."""
        for item in file.outline.items:
            for kernel in self._made_by(item):
                if kernel.kind == "function" and kernel.body and self._kernel_marks.intersection(texts(kernel.head)):
                    yield kernel, item

    def give_up(self, file: SourceFile, items: Iterable[Item]) -> bool:
        """Count these as host code too, unless device code needs them."""
        known = self._needed.union(self.items[file])
        found = [item for item in dict.fromkeys(items) if item not in known]
        self.items[file] += found
        return bool(found)

    def put_on_trial(self, items: Iterable[Item]) -> bool:
        """Device code may only seem to need a type or constant, because a name of its own is the same."""
        names = Counter(name for file in self._files for item in file.outline.items for name in item.declared_names)
        found = {
            item
            for item in items
            if item.kind in ("type", "variable") and item not in self._marked and item not in self.on_trial
            # Nothing may take its place unnoticed, as a template would for its specialisation.
            if all(names[name] == 1 for name in item.declared_names) and item.template != []
        }
        self.on_trial |= found
        return bool(found)

    def users_of(self, function: Item) -> set[Item]:
        """The function, and those that name it, directly or not."""
        functions = {item for file in self._files for item in file.outline.items if item.kind == "function"}
        found, more = set[Item](), {function}
        while more:
            found |= more
            names = {item.name for item in more}
            more = {item for item in functions - found if names.intersection(texts(item.tokens))}
        return found

    def device_templates(self, file: SourceFile) -> list[Item]:
        """Its function templates that are kernels; and the rest, unless they may be there for host code."""
        templates = [item for item in file.outline.items if item.kind == "function" and item.template and item.body]
        templates = [item for item in templates if item not in self.left_out]
        marks = self._kernel_marks if self.is_program else self._device_marks
        return [
            item for item in templates if marks.intersection(texts(item.head)) and "::" not in item.before_name[-1:]
        ]

    def removed(self, file: SourceFile) -> set[Token]:
        others = (self.on_trial | self.left_out).intersection(file.outline.items)
        return {token for item in (*self.items[file], *others) for token in item.tokens}

    def _spellings(self, marks: set[str]) -> set[str]:
        """These marks, and the macros that lead to one."""
        found = set(marks)
        while more := {n for n, macro in self._macros.items() if n not in found and found & set(texts(macro.body))}:
            found |= more
        return found

    def _made_by(self, item: Item) -> list[Item]:
        """The item itself, or what it stands for if it is the call of a macro."""
        if item.kind != "other" or item.name not in self._macros:
            return [item]
        return list(items_in(expand(item, self._macros[item.name]), self._macros, item.scope))

    def _has_mark(self, item: Item) -> bool:
        if self._device_marks.intersection(texts(item.head or item.tokens[:1])):
            return True
        # Any word besides the type is a library's macro or a misspelt mark, which the compiler will point out.
        words = item.before_name
        words = [word for word, after in zip(words, [*words[1:], ""]) if word.isidentifier() and after != "::"]
        words = [word for word in words if word not in SPECIFIERS and word not in self._macros]
        has_type = item.name not in (item.owner, "operator") or item.kind == "variable"
        return len(words) > has_type and any(_LIBRARY_MARK.fullmatch(word) or mark_meant(word) for word in words)

    def _reachable(self, items: list[Item]) -> tuple[set[Item], set[str]]:
        """The marked items and all that they name, directly or not; and every word in those."""
        by_name = defaultdict(list)
        for item in items:
            for name in item.declared_names:
                by_name[name].append(item)
        needed = {item for item in items if item in self._marked or "__global__" in texts(item.tokens)}
        waiting, seen = [item.tokens for item in needed], {"main"}
        while waiting:
            for word in set(texts(waiting.pop())) - seen:
                seen.add(word)
                named = [item for item in by_name[word] if item not in needed]
                needed.update(named)
                waiting += [self._device_part(item) for item in named]
                waiting += [self._macros[word].body] if word in self._macros else []
        return needed, seen - {"main"}

    def _device_part(self, item: Item) -> list[Token]:
        if self._default_device:
            return item.tokens
        host = {
            token for part in _with_members([item]) if self._is_host(part, part is not item) for token in part.tokens
        }
        return [token for token in item.tokens if token not in host]

    def _host_items(self, file: SourceFile) -> Iterator[Item]:
        for item in file.outline.items:
            for part in _with_members([item]):
                used = part.name in self._mentioned or (part.name == "operator" and item in self._needed)
                if part.kind == "variable" and not (used or self.is_program):
                    continue  # harmless if it is a variable, and an error to be shown if it is a stray statement
                if self._is_host(part, part is not item) and not (self._default_device and used):
                    yield part
            made = self._made_by(item) if item.kind == "other" else []
            if made and all(part.kind == "function" and part.body and self._is_host(part, False) for part in made):
                if not (self._default_device or item in self._marked):
                    yield item
        for macro in file.outline.macros.values():
            if "__global__" in texts(macro.body):  # it may make a kernel's launcher as well
                made = list(items_in(macro.body, self._macros))
                yield from (item for item in made if item.kind == "function" and self._is_host(item, False))

    def _is_host(self, item: Item, is_member: bool) -> bool:
        words = set(texts(item.head))
        if item in self._marked or "__global__" in texts(item.tokens):
            return False
        if item.tokens[-1].text not in (";", "}"):
            return False  # not C++ at all, as the compiler will say
        if item.kind == "variable":
            return not is_member and not words & _CONSTANT_WORDS
        if item.kind != "function" or words & {"constexpr", "consteval"}:
            return False
        if is_member:
            return "virtual" not in words and texts(item.tokens[-3:-1]) not in (["=", "default"], ["=", "delete"])
        # A prototype, an instantiation or a member's definition need not repeat the mark.
        repeats = not item.body or item.before_name[-1:] == ["::"]
        return not (repeats and item.identity in self._device_functions)


def _with_members(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        yield from _with_members(item.members)
