"""A running program: its output, its requests and its memory. The other end is native/channel.cpp."""

import codecs
import mmap
import operator
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from .processes import Deadline, started

# Both processes map one sparse file. Bytes pass through its start; the rest holds managed and pinned memory.
ARENA_BYTES, STAGING_BYTES = 2**40, 2**22
ARENA_ADDRESS = 0x5000_0000_0000  # in the child: far from its own memory, and from the simulator's addresses
MOST_KEPT = 2**24  # characters of each output stream
_REQUEST, _COMMAND = struct.Struct("64sQ384sQQ1024s32Q"), struct.Struct("7Q")
# NVRTC lifts our own limit on the stack. Without one, Linux would map the child's libraries among the simulator's
# addresses, and endless recursion would fill the machine's memory.
_LIMITED = ("/bin/sh", "-c", 'ulimit -S -s 8192; ulimit -c 0; exec "$0" "$@"')


class Ended(Exception):
    """The process has gone."""


class BadAddress(Exception):
    """The process has no such memory."""

    def __init__(self, address: int, is_store: bool) -> None:
        self.address, self.is_store = address, is_store


class Request(NamedTuple):
    name: str
    thread: int
    frames: bytes  # return addresses, the innermost first
    words: Sequence[int]


class Output:
    """One of the program's two streams. Up to `most_shown` characters go on to ours as they come."""

    def __init__(self, name: str, most_shown: float) -> None:
        self.name, self.most_shown, self.length = name, most_shown, 0
        self._parts: list[str] = []
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data, final=not data)
        if self.length < MOST_KEPT:
            self._parts.append(text[: MOST_KEPT - self.length])
        if self.length < self.most_shown:
            stream = getattr(sys, self.name)
            encoding = getattr(stream, "encoding", None) or "utf-8"
            shown = text[: int(min(self.most_shown - self.length, len(text)))]
            print(shown.encode(encoding, "replace").decode(encoding), end="", file=stream, flush=True)
        self.length += len(text)

    @property
    def text(self) -> str:
        return "".join(self._parts)


class Child:
    def __init__(
        self,
        process: subprocess.Popen,
        channel: socket.socket,
        file: int,
        outputs: Sequence[Output],
        deadline: Deadline,
    ) -> None:
        self.process, self.deadline, self._channel, self._file = process, deadline, channel, file
        self.mapping = mmap.mmap(file, ARENA_BYTES)
        self.arena = np.frombuffer(self.mapping, np.uint8)
        self.base = 0  # the arena's address in the child
        self.code = range(0)  # where the executable's own instructions are
        self._outputs = {pipe.fileno(): each for pipe, each in zip((process.stdout, process.stderr), outputs) if pipe}
        self._poll = select.poll()
        for descriptor in (channel.fileno(), *self._outputs):
            self._poll.register(descriptor, select.POLLIN)
        self._is_connected = True
        self._stack_address, self._stack = 0, b""  # what came with the last packet
        self._functions: dict[str, int] = {}
        self._strings: dict[str, int] = {}

    def serve(self, answer: Callable[[Request], int]) -> None:
        """Answer the program's requests until it ends."""
        self._answer = answer
        try:
            with suppress(Ended):
                self._result()
        finally:
            del self._answer  # which refers to this object

    def call(self, function: str | int, *words: int) -> int:
        """Call a C function in the child, by name or address."""
        self._send(self.symbol(function) if isinstance(function, str) else function, *words)
        return self._result()

    def symbol(self, name: str) -> int:
        if name not in self._functions:
            self._functions[name] = self.call("find_symbol", self.stage(name.encode() + b"\0"))
        return self._functions[name]

    def stage(self, data: bytes) -> int:
        """An address at which the child sees these bytes, until the next transfer."""
        self.mapping[: len(data)] = data
        return self.base

    def string(self, text: str) -> int:
        """A C string that lasts."""
        if text not in self._strings:
            self._strings[text] = self.call(self.symbol("strdup"), self.stage(text.encode() + b"\0"))
        return self._strings[text]

    def print(self, text: str) -> None:
        """Print through the program's own stdout, and so in order with what it prints."""
        data = text.encode()
        for start in range(0, len(data), STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            self.call("print", self.stage(piece), len(piece))

    def read(self, address: int, size: int) -> bytes:
        if 0 <= (offset := address - self._stack_address) <= len(self._stack) - size:
            return self._stack[offset : offset + size]
        self.read_into(address, data := np.empty(size, np.uint8))
        return data.tobytes()

    def read_string(self, address: int) -> str:
        return self.read(address, self.call("strlen", address)).decode(errors="replace")

    def read_into(self, address: int, target: np.ndarray) -> None:
        if (shared := self._shared(address, target.size)) is not None:
            target[:] = shared
            return
        for start in range(0, target.size, STAGING_BYTES):
            piece = target[start : start + STAGING_BYTES]
            self._transfer("pwrite", address + start, piece.size)
            piece[:] = self.arena[: piece.size]

    def gather(self, addresses: Sequence[int], sizes: Sequence[int]) -> list[bytes]:
        """Several small reads. A launch's arguments lie together on the stack, so one round trip serves."""
        start, end = min(addresses, default=0), max(map(operator.add, addresses, sizes), default=0)
        if end - start > mmap.PAGESIZE:
            return list(map(self.read, addresses, sizes))
        data = self.read(start, end - start)
        return [data[address - start :][:size] for address, size in zip(addresses, sizes)]

    def write(self, address: int, data: bytes | np.ndarray) -> None:
        source = np.frombuffer(data, np.uint8)
        if (shared := self._shared(address, source.size)) is not None:
            shared[:] = source
            return
        for start in range(0, source.size, STAGING_BYTES):
            piece = source[start : start + STAGING_BYTES]
            self.arena[: piece.size] = piece
            self._transfer("pread", address + start, piece.size)

    def has(self, address: int) -> bool:
        with suppress(BadAddress):
            return bool(self.read(address, 1))
        return False

    def pump(self, seconds: float = 0) -> bool:
        """Take in any output, and say whether a packet waits."""
        self.deadline.check()
        ready = [descriptor for descriptor, _ in self._poll.poll(1000 * seconds)]
        for descriptor in self._outputs.keys() & ready:
            self._take_output(descriptor)
        return self._channel.fileno() in ready

    def drain(self) -> None:
        """Take what the program printed last. A process that it has left behind may hold the pipes open."""
        for descriptor in list(self._outputs):
            os.set_blocking(descriptor, False)
            with suppress(BlockingIOError):
                self._take_output(descriptor)

    def _take_output(self, descriptor: int) -> None:
        self._outputs[descriptor].add(data := os.read(descriptor, 2**20))
        if not data:
            self._poll.unregister(descriptor)
            del self._outputs[descriptor]

    def _shared(self, address: int, size: int) -> np.ndarray | None:
        """Our own view of bytes in the arena, whose pages the child may have protected."""
        return self.arena[address - self.base :][:size] if 0 <= address - self.base < ARENA_BYTES - size else None

    def _transfer(self, function: str, address: int, size: int) -> None:
        """To or from the staging area. As a system call, it fails at a bad address where a copy would crash."""
        if self.call(function, self._file, address, size, 0) != size:
            raise BadAddress(address, is_store=function == "pread")

    def _start(self, first: int, end: int, *functions: int) -> int:
        self.code = range(first, end)
        self._functions = dict(zip(("find_symbol", "print", "mmap", "pread", "pwrite", "mprotect"), functions))
        access = mmap.PROT_READ | mmap.PROT_WRITE
        self.base = self.call("mmap", ARENA_ADDRESS, ARENA_BYTES, access, mmap.MAP_SHARED, self._file, 0)
        return 0

    def _send(self, function: int, *words: int) -> None:
        with suppress(ConnectionError):  # the next receive finds that it has ended
            self._channel.send(_COMMAND.pack(function, *words, *(0,) * (6 - len(words))), socket.MSG_NOSIGNAL)

    def _result(self) -> int:
        """The result of the last command. The function that it calls may make requests of its own first."""
        while True:
            name, thread, frames, self._stack_address, size, stack, *words = _REQUEST.unpack(self._receive())
            self._stack = stack[:size]
            if not name[0]:
                return words[0]
            request = Request(name.rstrip(b"\0").decode(), thread, frames, words)
            self._send(0, self._start(*words) if request.name == "start" else self._answer(request))

    def _receive(self) -> bytes:
        while True:
            if self.pump(0.1 if self._is_connected else 0.002):
                with suppress(ConnectionError):
                    if packet := self._channel.recv(_REQUEST.size):
                        return packet
                self._poll.unregister(self._channel)
                self._is_connected = False
            if self.process.poll() is not None:
                raise Ended


@contextmanager
def running(
    command: Sequence[str], stdin: IO[bytes] | int | None, outputs: Sequence[Output], deadline: Deadline
) -> Iterator[Child]:
    with ExitStack() as stack:
        ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
        stack.callback(os.close, file := os.memfd_create("workbench"))
        os.ftruncate(file, ARENA_BYTES)
        environment = os.environ | {"WORKBENCH_CHANNEL": str(theirs.fileno())}
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = stack.enter_context(
            started([*_LIMITED, *command], env=environment, pass_fds=(theirs.fileno(), file), **streams)
        )
        theirs.close()
        with suppress(OSError):  # when memory runs out, Linux is to end the program and not the notebook
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        child = Child(process, ours, file, outputs, deadline)
        stack.callback(child.drain)
        yield child
