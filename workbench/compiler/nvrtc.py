"""Runs NVRTC: through CuPy where that is installed, or else through the same few calls bound with ctypes."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache as memoize
from pathlib import Path
from typing import Any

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
    if request.fingerprint is None:
        return _compile_interruptibly(request, options)
    # Installing another version of a library writes its files anew. A container image keeps only whole seconds.
    installed = [(str(path), int(path.stat().st_mtime)) for path in (Path(toolchain().path), *folders) if path.exists()]
    key = [json.dumps([toolchain().version, installed, vars(request)])]
    if stored := cache.read("nvrtc", key):
        fields, _, cubin = stored.partition(b"\0")
        return Result(**json.loads(fields), cubin=cubin)
    result = _compile_interruptibly(request, options)
    if result.ok or ("error" in result.log and not any(words in result.log for words in _MACHINE_TROUBLE)):
        fields = json.dumps({name: value for name, value in vars(result).items() if name != "cubin"}).encode()
        cache.write("nvrtc", key, fields + b"\0" + result.cubin)
    return result


@memoize
def binding() -> Any:
    """`cupy.cuda.nvrtc`, if it is the NVRTC that the headers were chosen for; or else its stand-in."""
    tools = toolchain()
    with suppress(Exception):  # a CuPy that is broken must not stop the simulator's users
        from cupy_backends.cuda.libs import nvrtc  # the same module, without the second that `import cupy` takes

        if tuple(nvrtc.getVersion()) == tools.version:
            return nvrtc
    return CtypesNvrtc(tools.library)


@memoize
def _keep_signals() -> None:
    """During a process's first compile, NVRTC answers SIGINT by ending the process. So make that one fail at once."""
    _compile(binding(), Request("first.cu", "", (), {}), ["-D="])


def _compile_interruptibly(request: Request, options: list[str]) -> Result:
    """NVRTC cannot be stopped, but on another thread it can be left behind by Ctrl-C."""
    _keep_signals()
    # CuPy encodes options as UTF-8, which the names of folders need not be.
    nvrtc = binding() if "".join(options).isascii() else CtypesNvrtc(toolchain().library)
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(_compile(nvrtc, request, options))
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


def _compile(nvrtc: Any, request: Request, options: list[str]) -> Result:
    contents, names = ([text.encode() for text in part] for part in (request.headers.values(), request.headers))
    started = time.monotonic()
    program = nvrtc.createProgram(request.text, request.name, contents, names)
    try:
        for expression in request.expressions:
            nvrtc.addNameExpression(program, expression)
        try:
            nvrtc.compileProgram(program, options)
        except RuntimeError as error:
            return Result(False, _log(nvrtc, program) or str(error))
        lowered = [nvrtc.getLoweredName(program, expression) for expression in request.expressions]
        cubin = b"" if options[0].startswith("-arch=compute") else nvrtc.getCUBIN(program)
        cubin += bytes(-len(cubin) % 8)  # CuPy drops the last byte, a zero, as if it ended a string
        return Result(True, _log(nvrtc, program), _text(nvrtc.getPTX(program)), lowered, cubin)
    finally:
        nvrtc.destroyProgram(program)
        if time.monotonic() - started > 1 and sys.platform == "linux":
            with suppress(AttributeError):
                ctypes.CDLL(None).malloc_trim(0)  # or else glibc keeps the 600 MB that CuTe took
        if hasattr(signal, "siginterrupt"):
            signal.siginterrupt(signal.SIGINT, True)  # NVRTC sets SA_RESTART, which defeats Ctrl-C


def _log(nvrtc: Any, program: Any) -> str:
    try:
        return _text(nvrtc.getProgramLog(program))
    except UnicodeDecodeError as error:  # CuPy decodes strictly, and the log may quote a header in Latin-1
        return _text(error.object)


def _text(output: str | bytes) -> str:
    return (output if isinstance(output, str) else output.decode(errors="replace")).replace("\0", "")


class CtypesNvrtc:
    """The part of `cupy.cuda.nvrtc` that is used above, under CuPy's names."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.nvrtcGetErrorString.restype = ctypes.c_char_p

    def createProgram(self, text: str, name: str, headers: list[bytes], names: list[bytes]) -> ctypes.c_void_p:
        program = ctypes.c_void_p()
        arguments = text.encode(), name.encode(), len(headers), _strings(headers), _strings(names)
        self._call("CreateProgram", ctypes.byref(program), *arguments)
        return program

    def destroyProgram(self, program: ctypes.c_void_p) -> None:
        self._call("DestroyProgram", ctypes.byref(program))

    def addNameExpression(self, program: ctypes.c_void_p, expression: str) -> None:
        self._call("AddNameExpression", program, expression.encode())

    def compileProgram(self, program: ctypes.c_void_p, options: list[str]) -> None:
        self._call("CompileProgram", program, len(options), _strings([os.fsencode(option) for option in options]))

    def getLoweredName(self, program: ctypes.c_void_p, expression: str) -> str:
        name = ctypes.c_char_p()
        self._call("GetLoweredName", program, expression.encode(), ctypes.byref(name))
        return (name.value or b"").decode()

    def getProgramLog(self, program: ctypes.c_void_p) -> bytes:
        return self._output("ProgramLog", program)

    def getPTX(self, program: ctypes.c_void_p) -> bytes:
        return self._output("PTX", program)

    def getCUBIN(self, program: ctypes.c_void_p) -> bytes:
        return self._output("CUBIN", program)

    def _output(self, kind: str, program: ctypes.c_void_p) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{kind}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            self._call(f"Get{kind}", program, buffer)
        return buffer.raw

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"nvrtc{name}")(*arguments):
            raise RuntimeError(self._library.nvrtcGetErrorString(status).decode())


def _strings(values: list[bytes]) -> ctypes.Array:
    return (ctypes.c_char_p * len(values))(*values)
