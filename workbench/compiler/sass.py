"""A kernel's machine code (SASS), as NVIDIA's nvdisasm reads it from the cubin."""

import io
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from .. import cache
from ..errors import Unsupported
from .program import CompiledKernel, untyped_program
from .tools import INSTALL_TOOL, find_tool

_ROW = re.compile(
    r'^(?P<label>[.$]\S+):$|"\.nv_debug_ptx_txt", line (?P<ptx_line>\d+)'
    r"|/\*(?P<address>[0-9a-f]{4,})\*/\s+(?P<text>.*?)\s*;\s*/\* 0x\w+ \*/\s*/\* 0x(?P<high_word>\w+) \*/",
    re.MULTILINE,
)
_CONTROL_SHIFT = 41  # in an instruction's second word, from Volta on
_NO_SCOREBOARD = 7


class MachineInstruction(NamedTuple):
    """The compiler schedules each: how long its warp stalls after it, and which slow results it waits for."""

    address: int
    text: str
    opcode: str  # with its modifiers: "LDG.E.128"
    labels: tuple[str, ...]
    ptx_line: int
    stall: int  # cycles
    sets: int | None  # the scoreboard that its result will arrive on, if the time that takes varies
    waits: int  # a mask of scoreboards

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def target(self) -> str | None:
        """The label that it branches to or calls."""
        found = re.search(r"`\((\S+)\)", self.text) if self.name in ("BRA", "CALL") else None
        return found[1] if found else None


def assembled(kernel: CompiledKernel) -> CompiledKernel:
    """The kernel with a cubin and its resources. PTX that came without them goes through ptxas."""
    program = kernel.program
    if program.cubin:
        return kernel
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        ptx.write_bytes(program.ptx.encode("ascii", "replace"))
        log = _run("ptxas", "-v", "-lineinfo", f"-arch={program.arch}", ptx, "-o", cubin).stderr
        complete = untyped_program(program.syntax, program.arch, log)
        complete.cubin = cubin.read_bytes()
    return complete.kernels[kernel.entry]


def disassemble(kernel: CompiledKernel) -> list[MachineInstruction]:
    """The kernel's instructions, and then those of the functions that it calls."""
    cubin = assembled(kernel).program.cubin or b""
    listing = cache.fetch("sass", [cubin, kernel.entry], lambda: _listing(cubin, kernel.entry).encode()).decode()
    instructions, ptx_line = [], 0
    labels: list[str] = []
    used = set(re.findall(r"(?:`\(|TARGETS |,)(\.L\w+)", listing))  # the others only mark places for the debugger
    for row in _ROW.finditer(listing.partition(f".text.{kernel.entry}:")[2]):
        if row["label"]:
            labels += [row["label"]] * (row["label"] in used or row["label"].startswith("$"))
        elif row["ptx_line"]:
            ptx_line = int(row["ptx_line"])
        else:
            text, control = row["text"], int(row["high_word"], 16) >> _CONTROL_SHIFT
            opcode, scoreboard = text.split()[text.startswith("@")], (control >> 5) & 7
            sets = None if scoreboard == _NO_SCOREBOARD else scoreboard
            place = (int(row["address"], 16), text, opcode, tuple(labels), ptx_line)
            instructions.append(MachineInstruction(*place, control & 15, sets, (control >> 11) & 63))
            labels = []
    while instructions and instructions[-1].name == "NOP":  # padding
        instructions.pop()
    return instructions


def _listing(cubin: bytes, entry: str) -> str:
    from elftools.elf.elffile import ELFFile

    symbols: Any = ELFFile(io.BytesIO(cubin)).get_section_by_name(".symtab")
    index = next(index for index, symbol in enumerate(symbols.iter_symbols()) if symbol.name == entry)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "kernel.cubin")).write_bytes(cubin)
        options = ("--print-code", "--print-line-info-ptx", "--print-instruction-encoding", "--no-dataflow")
        return _run("nvdisasm", *options, f"--cuda-function-index={index}", file).stdout


def _run(tool: str, *args: str | Path) -> subprocess.CompletedProcess[str]:
    if (path := find_tool(tool)) is None:
        raise Unsupported(f"Reading machine code needs NVIDIA's {tool}. Install it with: {INSTALL_TOOL[tool]}")
    result = subprocess.run([path, *args], capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise Unsupported(f"{tool} could not make this kernel's machine code:\n{result.stderr.strip()}")
    return result
