"""Chooses the architecture to compile for, and finds out which one a feature needs."""

import re
from collections.abc import Callable

from ..errors import CompileError
from .options import arch_number, runs_on
from .toolchain import toolchain

# Those that brought new features, oldest first.
_MILESTONES = ("sm_60", "sm_70", "sm_75", "sm_80", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_120a")
_ONLY_ON_SM_90A = re.compile(r"\bwgmma\.|\bsetmaxnreg\.|\bGMMA\b|\bSM90_64x|__CUDA_ARCH_FEAT_SM90_ALL")
_REFUSED_BY_PTXAS = re.compile(r"requires \.target|not supported on \.target|not_supported_before|only_supported_on")
# What an older architecture's headers leave out, or refuse.
_LEFT_OUT = re.compile(r"undefined|no member|incomplete type|no instance|#error|must be a .* name|not supported|sm_\d")


class NeedsNewerArch(CompileError):
    """The source compiles for `arch`, but not for the architecture that was tried."""

    def __init__(self, errors: str, tried: str = "", arch: str = "") -> None:
        sentence = f"This needs {arch}, and it was compiled for {tried}: add --arch {arch} (in Python, arch={arch!r})."
        super().__init__(f"{errors}\n  {sentence}".strip() if arch else errors)
        self.arch = arch


NeedsNewerArch.__name__ = CompileError.__name__  # the name that a notebook shows


def choose_arch(chosen: str | None, default: str, code: str) -> tuple[str, bool]:
    """The architecture, and whether its cubin suits the GPU meant. One newer than NVRTC gets PTX for its driver."""
    supported = toolchain().archs
    number = arch_number(chosen or default)
    if number not in supported:
        known = f"NVRTC {toolchain().version[0]} compiles for {', '.join(f'sm_{n}' for n in supported)}"
        if chosen:
            raise CompileError(f"There is no architecture {chosen} here: {known}.")
        if number < min(supported):
            raise NeedsNewerArch(f"{known}.", default, f"sm_{min(supported)}")
        return f"sm_{max(n for n in supported if n < number)}", False
    return chosen or ("sm_90a" if default == "sm_90" and _ONLY_ON_SM_90A.search(code) else default), True


def alternatives(arch: str, log: str, compiles_for: Callable[[str], bool]) -> str | None:
    """After a failure, the oldest architecture that would not fail."""
    if not _REFUSED_BY_PTXAS.search(log):
        if arch_number(arch) >= 90 or not _LEFT_OUT.search(log) or not compiles_for("sm_90a"):
            return None
    least = max(map(int, re.findall(r"requires \.target sm_(\d+)", log)), default=0)
    known = [other for other in _MILESTONES if arch_number(other) in toolchain().archs and arch_number(other) >= least]
    others = [f"{arch}a"] * (arch_number(arch) >= 90 and arch[-1].isdigit()) + known
    candidates = (other for other in dict.fromkeys(others) if other != arch and not _is_included(other, arch))
    return next(filter(compiles_for, candidates), None)


def _is_included(other: str, arch: str) -> bool:
    return other[-1].isdigit() and runs_on(other, arch)


def arch_demanded_by_cute(ptx: str, arch: str) -> str | None:
    """CuTe compiles for any architecture, and leaves a message where an instruction is missing."""
    for numbers in re.findall(r"\$str\S*\[\d+\] = \{([\d, ]+)\}", ptx):
        message = bytes(int(number) & 255 for number in numbers.split(","))
        if match := re.search(rb"without CUTE_ARCH_\w*?SM(\d+A?)_", message):
            needed = f"sm_{match[1].decode().lower()}"
            if needed != arch and not _is_included(needed, arch):
                return needed
    return None
