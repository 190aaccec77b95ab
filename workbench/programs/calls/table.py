"""The table of CUDA functions that are served. Adding one is adding a function:

    @serves("cudaMemGetInfo")
    def memory_info(runtime: Runtime, free: Address, total: Address) -> None:
        runtime.put(free, "Q", ...)

Its annotations are the C parameters, from which its stub is written; any at the end may be left out. `int` is C's,
a NamedTuple is a struct by value, and any other class is a handle, which is looked up. It fails by raising CudaError.
"""

import ctypes
import re
import signal
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_type_hints

from ...errors import Unsupported
from .. import signals
from ..child import BadAddress
from ..report import Entry
from ..runtime import Code, CudaError, Runtime

Address: TypeAlias = Annotated[int, "unsigned long"]
Size: TypeAlias = Address
Long: TypeAlias = Annotated[int, "long"]
Unsigned: TypeAlias = Annotated[int, "unsigned"]
Reader: TypeAlias = Callable[[Runtime, Iterator[int]], Any]  # takes one argument from a request's words
F = TypeVar("F", bound=Callable[..., int | None])

_VARIANT = re.compile(r"(_v\d)?(_ptsz|_ptds)?$")
# Any other code is EXECUTION_FAILED, 13.
_CUBLAS_STATUSES = {
    Code.InvalidResourceHandle: 1, Code.InvalidValue: 7, Code.MapBufferObjectFailed: 11, Code.NotSupported: 15
}  # fmt: skip


class Row(NamedTuple):
    function: Callable[..., int | None]
    parameters: list[Any]
    readers: list[Reader]
    needs_context: bool  # it fails once a kernel has


ROWS: dict[str, Row] = {}


def serves(*names: str, needs_context: bool = True) -> Callable[[F], F]:
    def enter(function: F) -> F:
        _, *parameters, _ = get_type_hints(function, include_extras=True).values()
        ROWS.update(dict.fromkeys(names, Row(function, parameters, [*map(_reader, parameters)], needs_context)))
        return function

    return enter


@cache
def row_for(symbol: str) -> Row | None:
    return ROWS.get(_VARIANT.sub("", symbol, 1))


def stubs(symbols: Iterable[str]) -> str:
    """C that defines these functions, and those of the driver that a program may ask for by name."""
    lines = ["typedef unsigned long Word;", "Word workbench_forward(const char *, const Word *, int);"]
    for symbol in sorted({*symbols, *(name for name in ROWS if re.match("cu[A-Z]", name))}):
        declarations, words = [], []
        for number, kind in enumerate(row.parameters if (row := row_for(symbol)) else ()):
            fields = _fields(kind)
            members = "".join(f"{_c_type(field)} {name};" for name, field in fields.items())
            declarations.append(f"struct {{{members}}} p{number}" if fields else f"{_c_type(kind)} p{number}")
            words += [f"p{number}.{name}" for name in fields] or [f"p{number}"]
        body = f'return workbench_forward("{symbol}", (Word[]){{{", ".join([*words, "0"])}}}, {len(words)});'
        lines.append(f"Word {symbol}({', '.join(declarations)}) {{ {body} }}")
    return "\n".join(lines)


def answer(runtime: Runtime) -> int:
    """Serve the runtime's present request."""
    name = runtime.request.name
    if (row := row_for(name)) is None:
        raise unsupported(runtime, _VARIANT.sub("", name, 1))
    try:
        if runtime.sticky_error and row.needs_context:
            raise CudaError(Code(runtime.sticky_error))
        words = iter(runtime.request.words)
        return row.function(runtime, *[read(runtime, words) for read in row.readers]) or 0
    except BadAddress as error:
        if (allocation := runtime.memory.find(error.address)) and runtime.settings.check:
            signals.blame(runtime, allocation, signals.Signal(signal.SIGSEGV, error.address, error.is_store, 0))
            return _fail(runtime, CudaError(Code.InvalidValue))
        return _fail(runtime, CudaError(Code.InvalidValue, "One of its pointers is null, or points to nothing."))
    except CudaError as error:
        return _fail(runtime, error)


def unsupported(runtime: Runtime, what: str) -> Unsupported:
    return Unsupported(f"The simulator does not serve {what}, which the program reached on {runtime.site}.")


def _fail(runtime: Runtime, error: CudaError) -> int:
    """A failure is a finding until the program reads it, from the call's result or from cudaGetLastError."""
    name, site, report, thread = runtime.request.name, runtime.site, runtime.report, runtime.thread
    is_runtime_call, is_launch = name.startswith(("cuda", "__cuda")), "Launch" in name and not site.arguments
    if error.sentences and runtime.settings.check and (site.ignores_result or is_launch):
        subject = "The launch" if is_launch else site.callee
        title = f"{subject} failed" + f" with cudaError{error.code.name}" * is_runtime_call
        check = "cudaGetLastError() after each launch" if is_launch else "what each call returns"
        closing = f"The program never reads this error, and goes on as if it had worked. Check {check}."
        finding = report.finding("api", title, site.places[:2], *error.sentences, closing, array=error.array)
        entry = report.enter(Entry("host", f"{subject.lower() if is_launch else subject} fails", "host", site.line))
        if report.add(finding, entry) is finding and is_runtime_call:
            thread.unread.append((error.code, finding))
    if name.startswith("cublas"):
        return _CUBLAS_STATUSES.get(error.code, 13)
    if is_runtime_call and error.code != Code.NotReady:
        thread.last_error = error.code
    return error.code


def _fields(kind: Any) -> dict[str, Any]:
    return kind.__annotations__ if hasattr(kind, "_fields") else {}


def _c_type(kind: Any) -> str:
    return "int" if kind is int else get_args(kind)[1] if get_args(kind) else "Word"


def _reader(kind: Any) -> Reader:
    if fields := [*map(_reader, _fields(kind).values())]:
        return lambda runtime, words: kind(*[read(runtime, words) for read in fields])
    if signed := {"int": ctypes.c_int, "long": ctypes.c_long}.get(_c_type(kind)):
        return lambda _, words: signed(next(words)).value
    if get_args(kind):
        return lambda _, words: next(words)
    return lambda runtime, words: runtime.lookup(next(words), kind)
