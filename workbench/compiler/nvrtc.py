"""Runs NVRTC, through ctypes, so that compiling needs no CuPy."""

import ctypes
import json
import signal
import sys
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache as memoize
from pathlib import Path

from .. import cache
from ..errors import CompileError, hide_traceback
from .toolchain import header_folders, toolchain

_MACHINE_TROUBLE = ("catastrophic", "memory", "failed to open")  # such a failure may not recur, so it is not cached

_STACK_BYTES = 128 << 20  # NVRTC recurses once for each term of an expression, and an overflow would end Python


@dataclass(frozen=True)
class Request:
    name: str
    text: str
    options: tuple[str, ...]  # -arch first
    headers: Mapping[str, str]  # held in memory
    expressions: tuple[str, ...] = ()  # that name templates to instantiate
    fingerprint: str | None = ""  # of the user's files that NVRTC reads by itself; None if they cannot be known


@dataclass(frozen=True)
class Result:
    ok: bool
    log: str
    ptx: str = ""
    lowered: Sequence[str] = ()  # the symbol of each expression
    cubin: bytes = b""


def run(request: Request) -> Result:
    """Compile, unless the disk cache has the result."""
    folders = header_folders()
    options = [*request.options, *(f"-I{folder}" for folder in folders)]
    if toolchain().version >= (12, 9):
        options.append("--no-cache")  # beside a driver it has a cache of its own, which drops the report of ptxas
    if request.fingerprint is None:
        return _compile_interruptibly(request, options)
    # Installing another version of a library writes its files anew. A container image keeps only whole seconds.
    installed = [(str(path), int(path.stat().st_mtime)) for path in (Path(toolchain().path), *folders) if path.exists()]
    key = [json.dumps([toolchain().version, installed, options, vars(request)])]
    if stored := cache.read("nvrtc", key):
        fields, _, cubin = stored.partition(b"\0")
        return Result(**json.loads(fields), cubin=cubin)
    result = _compile_interruptibly(request, options)
    if result.ok or ("error" in result.log and not any(words in result.log for words in _MACHINE_TROUBLE)):
        fields = json.dumps({name: value for name, value in vars(result).items() if name != "cubin"}).encode()
        cache.write("nvrtc", key, fields + b"\0" + result.cubin)
    return result


@memoize
def _keep_signals() -> None:
    """During a process's first compile, NVRTC answers SIGINT by ending the process. So make that one fail at once."""
    _compile(Request("first.cu", "", (), {}), ["-D="])


def _compile_interruptibly(request: Request, options: list[str]) -> Result:
    """NVRTC cannot be stopped, but on another thread it can be left behind by Ctrl-C.

    Also, 12.5 leaves its thread in an ASCII locale, in which `open` misreads text and Colab refuses `!` commands.
    """
    future: Future[Result] = Future()

    def work() -> None:
        try:
            _keep_signals()
            future.set_result(_compile(request, options))
        except Exception as error:
            future.set_exception(error)

    usual = threading.stack_size(_STACK_BYTES)
    try:
        threading.Thread(target=work, name="nvrtc", daemon=True).start()
    except RuntimeError:
        raise CompileError("There is too little memory left to start the compiler. Free some, and try again.") from None
    finally:
        threading.stack_size(usual)
    try:
        while not wait([future], timeout=0.1).done:
            pass
    except KeyboardInterrupt as interrupt:
        hide_traceback(interrupt, "The compile was stopped.")
        raise
    return future.result()


def _compile(request: Request, options: Sequence[str]) -> Result:
    program, started = ctypes.c_void_p(), time.monotonic()
    headers = len(request.headers), _strings(request.headers.values()), _strings(request.headers)
    _call("CreateProgram", ctypes.byref(program), request.text.encode(), request.name.encode(), *headers)
    try:
        for expression in request.expressions:
            _call("AddNameExpression", program, expression.encode())
        try:
            _call("CompileProgram", program, len(options), _strings(options))
        except RuntimeError as error:
            return Result(False, _text(program, "ProgramLog") or str(error))
        lowered = [_lowered_name(program, expression) for expression in request.expressions]
        return Result(True, _text(program, "ProgramLog"), _text(program, "PTX"), lowered, _output(program, "CUBIN"))
    finally:
        _call("DestroyProgram", ctypes.byref(program))
        if time.monotonic() - started > 1 and sys.platform == "linux":
            with suppress(AttributeError):
                ctypes.CDLL(None).malloc_trim(0)  # or else glibc keeps the 600 MB that CuTe took
        if hasattr(signal, "siginterrupt"):
            signal.siginterrupt(signal.SIGINT, True)  # NVRTC sets SA_RESTART, which defeats Ctrl-C


def _lowered_name(program: ctypes.c_void_p, expression: str) -> str:
    name = ctypes.c_char_p()
    _call("GetLoweredName", program, expression.encode(), ctypes.byref(name))
    return (name.value or b"").decode()


def _text(program: ctypes.c_void_p, kind: str) -> str:
    return _output(program, kind).decode(errors="replace").replace("\0", "")


def _output(program: ctypes.c_void_p, kind: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"Get{kind}Size", program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    if size.value:
        _call(f"Get{kind}", program, buffer)
    return buffer.raw


def _call(name: str, *arguments: object) -> None:
    library = toolchain().library
    if status := getattr(library, f"nvrtc{name}")(*arguments):
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        raise RuntimeError(library.nvrtcGetErrorString(status).decode())


def _strings(values: Collection[str]) -> ctypes.Array:
    """The name of a folder need not be UTF-8."""
    return (ctypes.c_char_p * len(values))(*(value.encode(errors="surrogateescape") for value in values))
