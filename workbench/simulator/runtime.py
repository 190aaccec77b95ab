"""The functions that a GPU's driver supplies: printf, assert, malloc and free."""

import re
import struct
from collections.abc import Callable, Sequence

import numpy as np

from .memory.addresses import Place, round_up
from .warp import WarpView

MOST_STRING_BYTES, MOST_FIELD_WIDTH, MOST_PRINTF_ARGUMENTS = 2**16, 4096, 32
_ON_A_GPU = rb"%[-+ #0]*(?:\*|\d*)(?:\.\d*)?(?:(?:h|ll|l)?[diouxX]|[hl]?[cspfFeEgGaA%])"
_GARBLED = re.compile(_ON_A_GPU + rb"|(%[^a-zA-Z\s]{0,9}[hlLzjtq]*[a-zA-Z]?)")  # in its group
_GPU_FORMATS = "It knows only the sizes h, l and ll (so use %llu for a size_t), and a precision in digits."
_REMOTE_BARRIER = (
    " A cuda::barrier traps if another block uses it. Arrive on its barrier_native_handle with "
    "cuda::ptx::mbarrier_arrive(sem_release, scope_cluster, space_cluster, ...)."
)
_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d{0,9})(?:\.(\*|\d{0,9}))?(hh|h|ll|l|z|j|t|L)?([diouxXcspfFeEgGaA%])")
_INTEGER_BITS = {None: 32, b"h": 16, b"hh": 8, b"l": 8 * struct.calcsize("l")}  # `long` is the host's: 32 on Windows


def library_call(name: str, results: Sequence[Place], arguments: Sequence[Place]) -> Callable[[WarpView], None] | None:
    if name not in _FUNCTIONS or len(arguments) != _FUNCTIONS[name].__code__.co_argcount - 2:
        return None

    def call(warp: WarpView) -> None:
        if name == "vprintf" and warp.log.is_full:
            warp.log.lost_lines += len(warp.lanes)
            return
        for lane in warp.lanes.tolist():
            frame = warp.frame(lane)
            values = (int.from_bytes(frame[at.offset :][: at.size].tobytes(), "little") for at in arguments)
            result = _FUNCTIONS[name](warp, lane, *values)
            for at in results:
                frame[at.offset :][: at.size] = np.frombuffer(
                    (result % 256**at.size).to_bytes(at.size, "little"), np.uint8
                )
        if name == "__assertfail":
            warp.end_lanes()

    return call


def trap(warp: WarpView) -> None:
    is_barriers = warp.cluster_size > 1 and any("__barrier" in at.file for at in warp.origin.instruction.locations)
    for lane in warp.lanes.tolist():
        warp.fault("assert", lane, "It reached __trap(), which ends the launch." + _REMOTE_BARRIER * is_barriers)
    warp.end_lanes()


def _string(warp: WarpView, lane: int, address: int) -> bytes:
    for most in (256, MOST_STRING_BYTES):
        text, ended, _ = warp.rest_of_array(lane, address, most).partition(b"\0")
        if ended:
            break
    return text


def _assert_fail(warp: WarpView, lane: int, condition: int, file: int, line: int, function: int, width: int) -> int:
    warp.fault("assert", lane, f"`{_string(warp, lane, condition).decode('utf-8', 'replace')}` is false.")
    return 0


def _malloc(warp: WarpView, lane: int, size: int) -> int:
    return warp.memory.malloc(size)


def _free(warp: WarpView, lane: int, address: int) -> int:
    if address and not warp.memory.free(address):
        warp.fault("out-of-bounds", lane, "It frees a pointer that malloc did not give, or that was already freed.")
    return 0


def _printf(warp: WarpView, lane: int, template: int, values: int) -> int:
    if not template:
        return -1
    if warp.log.is_full:
        warp.log.lost_lines += 1
        return 0
    arguments = _Arguments(warp.rest_of_array(lane, values, 1024), lambda address: _string(warp, lane, address))
    text = _string(warp, lane, template)
    warp.log.output += _CONVERSION.sub(arguments.convert, text)
    if garbled := next(filter(None, _GARBLED.findall(text)), b"").decode(errors="replace"):
        warp.note(f"A GPU's printf garbles {garbled}, and the values after it. {_GPU_FORMATS}")
    if arguments.count > MOST_PRINTF_ARGUMENTS:
        warp.note(f"A GPU's printf takes {MOST_PRINTF_ARGUMENTS} values, and garbles the rest. Split this call.")
    return arguments.count


class _Arguments:
    """printf's values, each aligned to its size."""

    def __init__(self, data: bytes, string: Callable[[int], bytes]) -> None:
        self.data, self.string, self.offset, self.count = data, string, 0, 0

    def take(self, code: str) -> int | float:
        size = struct.calcsize(code)
        self.offset, self.count = round_up(self.offset, size) + size, self.count + 1
        return struct.unpack(code, self.data[self.offset - size : self.offset].ljust(size, b"\0"))[0]

    def integer(self, code: str) -> int:
        return int(self.take(code))

    def convert(self, match: re.Match[bytes]) -> bytes:
        flags, letter = match[1].decode(), match[5].decode()
        if letter == "%":
            return b"%"
        width = self.integer("<i") if match[2] == b"*" else int(match[2] or 0)
        precision = self.integer("<i") if match[3] == b"*" else -1 if match[3] is None else int(match[3] or 0)
        flags, width = flags + "-" * (width < 0), min(abs(width), MOST_FIELD_WIDTH)
        precision = min(precision, MOST_FIELD_WIDTH)
        if letter in "diouxX":
            prefix, digits = self.whole(letter, flags, precision, _INTEGER_BITS.get(match[4], 64))
            flags = flags.replace("0", "") if precision >= 0 else flags
        elif letter in "csp":
            prefix, digits, flags = b"", self.text(letter, precision), flags.replace("0", "")
        else:
            value = self.take("<d")
            prefix, digits = _real(value, letter, flags, precision)
            flags = flags if np.isfinite(value) else flags.replace("0", "")
        if "-" in flags:
            return (prefix + digits).ljust(width)
        return prefix + digits.rjust(width - len(prefix), b"0") if "0" in flags else (prefix + digits).rjust(width)

    def whole(self, letter: str, flags: str, precision: int, bits: int) -> tuple[bytes, bytes]:
        value = self.integer("<Q" if bits == 64 else "<I") % 2**bits
        is_negative = letter in "di" and (value >> (bits - 1)) == 1
        digits = format(2**bits - value if is_negative else value, "d" if letter in "diu" else letter)
        digits = (digits if value or precision else "").zfill(max(precision, 0))
        if letter in "di":
            return _sign(is_negative, flags), digits.encode()
        prefix = {"x": "0x", "X": "0X", "o": "0"}.get(letter, "") if "#" in flags and value else ""
        return prefix.encode(), digits.encode()

    def text(self, letter: str, precision: int) -> bytes:
        if letter == "c":
            return bytes([self.integer("<I") & 255])
        address = self.integer("<Q")
        if letter == "p":
            return hex(address).encode() if address else b"(nil)"
        return self.string(address)[: precision if precision >= 0 else None] if address else b"(null)"


def _sign(is_negative: bool, flags: str) -> bytes:
    return b"-" if is_negative else b"+" if "+" in flags else b" " if " " in flags else b""


def _real(value: float, letter: str, flags: str, precision: int) -> tuple[bytes, bytes]:
    if letter in "aA":
        digits = re.sub(r"\.?0*p", "p", abs(value).hex()).replace("0xp", "0x0p")
    else:
        digits = f"%{'#' * ('#' in flags)}.{6 if precision < 0 else precision}{letter}" % abs(value)
    return _sign(bool(np.signbit(value)), flags), (digits.upper() if letter.isupper() else digits).encode()


_FUNCTIONS: dict[str, Callable[..., int]] = {
    "vprintf": _printf,
    "__assertfail": _assert_fail,
    "malloc": _malloc,
    "free": _free,
}
