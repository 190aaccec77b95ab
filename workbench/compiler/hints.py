"""One plain sentence for each common cause of a compile error."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

from .diagnostics import Diagnostic
from .source.host_code import HostCode, mark_meant
from .source.includes import Sources
from .source.outline import Item, declarator_name
from .source.tokens import Token, line_of, split, texts, tokenize, words_of
from .toolchain import INSTALL_CUTE, install_headers

_HOST_LIBRARY = re.compile(
    r"s?rand|exit|abort|time|puts|putchar|[fs]n?printf|f?scanf|fopen|calloc|realloc|str(len|cmp|cpy)"
    r"|cout|cerr|cin|endl|vector|string|map|unordered_map|set|sort|accumulate|mt19937"
)
_BUILT_IN_NAMES = (
    "threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize", "__syncthreads", "__syncwarp", "__shared__",
    "__global__", "__device__", "atomicAdd", "atomicMax", "atomicMin", "atomicCAS", "__shfl_down_sync", "printf",
)  # fmt: skip
_INSTALL = {
    r"(cute|cutlass)/.*": f"CuTe's headers are not installed, or lack this file. To install them: {INSTALL_CUTE}",
    r"curand\w+\.h": "cuRAND's headers are not installed: pip install nvidia-curand-cu12 (nvidia-curand for CUDA 13).",
    r"cupy/.*": 'This header comes with CuPy: pip install "kernel-workbench[cuda12]"',
}
_CUDA_HEADER = re.compile(r"cuda_(fp16|bf16|fp8)\.h|mma\.h|cooperative_groups\.h|(crt|nv|cub|cuda|thrust)/.*")
NO_DEVICE_RUNTIME = (
    "Launches and runtime calls from inside a kernel (dynamic parallelism) are not supported here. "
    "Launch kernels from Python, as kernel[grid, block](...). To call a function from a kernel, mark it __device__."
)
TEXTURE_REFERENCES = (
    "CUDA 12 removed texture references. Create a cudaTextureObject_t with cudaCreateTextureObject, pass it to the "
    "kernel, and name the type in each fetch, as in tex2D<float>(object, x, y)."
)
_FIXED = {
    r"uses too much shared data": (
        "__shared__ arrays of a fixed size may take 48 KB in all. For more, declare `extern __shared__ float tile[];` "
        "and give its size at the launch: kernel[grid, block, shared_bytes]."
    ),
    r"Unresolved extern function": "It is declared but never defined. Its body must be in this cell or a header.",
    r"a __global__ function must have a void|__global__ function.*return type": (
        "A kernel returns nothing: write its result through a pointer parameter."
    ),
    r"__global__ function call (must|cannot) be configured|kernel launch from|device-side kernel launch": (
        NO_DEVICE_RUNTIME
    ),
    r"unrecognized option|Unknown option": "NVRTC, the compiler here, takes fewer flags than nvcc. Leave it out.",
}
_LIKE_A_MARK = re.compile(r"\b(?:_\w+(?= +\w)|\w+(?= +void\b))")
_DROPS_CONST = "That would allow writes to const data. Make the receiving pointer const too, or the data not const."
_IGNORED_IN_TYPES = {"__restrict__", "__restrict", "__grid_constant__", "&", "volatile"}


class Hints:
    def __init__(self, sources: Sources, host: HostCode) -> None:
        self._files = {file.name: file.outline for file in sources.files}
        self._items = [item for file in sources.files for item in file.outline.items]
        self._host = {item.name: (file, item) for file, items in host.items.items() for item in items}

    def __call__(self, diagnostic: Diagnostic) -> str | None:
        rules: dict[str, Callable[[Diagnostic, str], str | None]] = {
            r'(?:cannot|could not) open source file "(.*?)"': self._missing_header,
            r'(must be a modifiable lvalue|no operator "[-+*/]?=" matches)': self._write_through_const,
            r'type "const ([\w ]+ \*)[^"]*" .* type "\1': lambda *_: _DROPS_CONST,
            r'no instance of overloaded function "(atomic\w+)': self._atomic_on_const,
            r'(?:identifier|no member) "(?:\w+::)*(\w+)': self._undefined,
            r'constructor[^"]*(?:"[^"]*" to )?"(?:\w+::)*(\w+)': self._undefined,
            r'no instance of (?:function template|overloaded function) "(?:\w+::)*(\w+)': self._no_match,
            r"(return value type does not match)": lambda *_: "A kernel or void function returns no value.",
            r"(must have a constant value)": self._variable_size,
            r'(expected a ";")': self._missing_semicolon,
            r'(expected a "}")': lambda *_: "A { is never closed: count the braces above this line.",
        }
        if diagnostic.is_error and (odd := re.search(r"[“”‘’−–—×]", self._line(diagnostic).partition("//")[0])):
            return f"{odd[0]} is a typographic character, from a web page or a PDF. Type the plain one."
        for word in _LIKE_A_MARK.findall(self._line(diagnostic).partition("//")[0]) if diagnostic.is_error else ():
            if mark := mark_meant(word):
                return f"Write {mark} in place of {word}."
        if self._line(diagnostic).lstrip().startswith("%%"):
            return "A %% line belongs at the very top of a notebook's cell, and is no part of CUDA source."
        for pattern, rule in rules.items():
            if (match := re.search(pattern, diagnostic.message)) and (sentence := rule(diagnostic, match[1])):
                return sentence
        return next((text for pattern, text in _FIXED.items() if re.search(pattern, diagnostic.message)), None)

    def _line(self, diagnostic: Diagnostic) -> str:
        lines = self._files[diagnostic.file].text.split("\n") if diagnostic.file in self._files else []
        return lines[diagnostic.line - 1] if 0 < diagnostic.line <= len(lines) else ""

    def _missing_header(self, _: Diagnostic, header: str) -> str:
        if _CUDA_HEADER.fullmatch(header):
            return f"If the name is right, CUDA's headers are missing: {install_headers()}"
        known = (text for pattern, text in _INSTALL.items() if re.fullmatch(pattern, header))
        return next(known, f"Give its folder with -I, or first run a cell that starts with %%cuda --header {header}.")

    def _write_through_const(self, diagnostic: Diagnostic, _: str) -> str | None:
        line, column = self._line(diagnostic), diagnostic.column or 0
        if "operator" in diagnostic.message:  # the caret is under the operator, and the target starts the statement
            column = max(line.rfind(mark, 0, column) for mark in (";", "{", ") ")) + 1
        target = re.match(r"[\s(*+-]*([A-Za-z_]\w*)", line[column:])
        if not target or diagnostic.file not in self._files:
            return None
        name, text = target[1], self._files[diagnostic.file].text
        if name in _BUILT_IN_NAMES:
            return f"{name} is read-only. Copy it into a variable of your own."
        if any("=const " in detail for detail in diagnostic.details):
            return (
                f"{name} is const here, so it cannot be written: a template parameter took its type from something "
                "read-only. Pass a writable array, or give the output a template parameter of its own."
            )
        above = "\n".join(text.split("\n")[: diagnostic.line])
        declarations = re.findall(rf"((?:\b\w+(?:<[^;()]*>)?[\s*&]+){{1,6}}){name}\s*[,)=;\[]", above)
        if any(re.search(r"\bconst(expr)?\b", declaration) for declaration in declarations):
            return f"{name} is declared const, so it cannot be written. Write to an output, or remove the const."
        return None

    def _atomic_on_const(self, diagnostic: Diagnostic, name: str) -> str | None:
        is_const = any(detail.startswith("argument types are: (const ") for detail in diagnostic.details)
        return f"{name} writes through its first argument, which points to const data here." if is_const else None

    def _undefined(self, diagnostic: Diagnostic, name: str) -> str | None:
        if name in self._host:
            file, item = self._host[name]
            line = line_of(file.outline.text, item.tokens[0].start)
            if item.kind == "function":
                return f"{name} is a host function, which a kernel cannot call. Mark it __device__ on line {line}."
            if item.tokens[0].text == "texture":
                return TEXTURE_REFERENCES
            if item.kind == "variable":
                return (
                    f"{name} is a host variable (line {line}), which a kernel cannot see. "
                    "Pass it as an argument, or make it constexpr, __constant__ or __device__."
                )
        if re.fullmatch(r"cuda[A-Z]\w+", name) and re.search(rf"{name}\s*\(", self._line(diagnostic)):
            return NO_DEVICE_RUNTIME
        if re.fullmatch(r"__(shfl(_up|_down|_xor)?|ballot|any|all)", name):
            return f"Since sm_70, this takes the mask of the lanes that take part: {name}_sync(0xffffffff, ...)."
        if _HOST_LIBRARY.fullmatch(name):
            instead = " Use printf." if name in ("cout", "cerr", "endl", "puts", "fprintf") else ""
            return f"{name} belongs to host code, and a kernel cannot use it or call host functions.{instead}"
        words = {token.text for file in self._files.values() for token in file.tokens if token.text.isidentifier()}
        close = get_close_matches(name, sorted(words.union(_BUILT_IN_NAMES) - {name}), n=1, cutoff=0.8)
        return f"Did you mean {close[0]}?" if close and diagnostic.message.startswith("identifier") else None

    def _no_match(self, diagnostic: Diagnostic, name: str) -> str | None:
        listed = (re.match(r"argument types are: \((.*)\)", detail) for detail in diagnostic.details)
        if types := next(filter(None, listed), None):
            given = [re.sub(r" (?=\*)", "", " ".join(texts(part))) for part in split(tokenize(types[1])[0])]
            conflicts = (conflict(item, given) for item in self._items if item.name == name and item.template)
            if sentence := next(filter(None, conflicts), None):
                return sentence
        return self._undefined(diagnostic, name) if name in self._host else None

    def _variable_size(self, diagnostic: Diagnostic, _: str) -> str | None:
        if "__shared__" not in self._line(diagnostic):
            return None
        return (
            "A __shared__ array needs a size known when compiling. Use a constant, or declare "
            "`extern __shared__ float tile[];` and launch with kernel[grid, block, shared_bytes]."
        )

    def _missing_semicolon(self, diagnostic: Diagnostic, _: str) -> str | None:
        line = self._line(diagnostic)
        if not line or line[: diagnostic.column].strip():
            return None
        file = self._files[diagnostic.file or ""]
        start = sum(len(text) + 1 for text in file.text.split("\n")[: diagnostic.line - 1])
        before = [token for token in file.tokens if token.start < start]
        return (
            f"The ; is probably missing at the end of line {line_of(file.text, before[-1].start)}." if before else None
        )


def conflict(function: Item, argument_types: Sequence[str | None]) -> str | None:
    """If two arguments ask for different values of one template parameter, a sentence that says so."""
    for parameter in filter(None, map(declarator_name, function.template or ())):
        deduced = dict(reversed(list(_deductions(parameter, function.parameters, argument_types))))
        if len(deduced) < 2:
            continue
        (first, first_name), (second, second_name) = list(reversed(deduced.items()))[:2]
        sentence = f"{parameter} cannot be both `{first}` (from {first_name}) and `{second}` (from {second_name})"
        if first.removeprefix("const ") != second.removeprefix("const "):
            return f"{sentence}. Convert one of them, or give each a template parameter of its own."
        read_only = first_name if first.startswith("const ") else second_name
        return (
            f"{sentence}: {read_only} is read-only, and const makes another type. "
            f"If the kernel only reads it, declare it `const T* {read_only}`, with T the type of an element; "
            "if it is an output, pass a writable array."
        )
    return None


def _deductions(name: str, parameters: list[list[Token]], types: Sequence[str | None]) -> Iterator[tuple[str, str]]:
    """For parameters of the forms `T`, `T*` and `const T*`: what each makes of T, and its name."""
    for index, (parameter, given) in enumerate(zip(parameters, types)):
        own_name = declarator_name(parameter)
        declared = texts(split(parameter, "=")[0])
        form = " ".join(word for word in declared if word not in _IGNORED_IN_TYPES and word != own_name)
        match = re.fullmatch(rf"(const )?{name}( const)?( \*| \[ \])?( const)?", form)
        if not match or given is None or (match[3] and not given.endswith("*")):
            continue
        value = given.removesuffix("*") if match[3] else given
        if (match[1] or match[2] or not match[3]) and "*" not in words_of(value):
            value = value.removeprefix("const ")
        yield value, own_name or f"argument {index + 1}"
