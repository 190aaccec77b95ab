"""Chooses the architecture to compile for, and finds out which one a feature needs."""

import re
from collections.abc import Callable

from ..errors import CompileError
from .nvrtc import Result
from .options import arch_number, runs_on
from .toolchain import toolchain

# Those that brought new features, oldest first.
_MILESTONES = ("sm_60", "sm_70", "sm_75", "sm_80", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_120a")
_ONLY_ON_SM_90A = re.compile(
    r"\bwgmma\.|\bsetmaxnreg\.|multicast::cluster|\bGMMA\b|\bSM90_64x|__CUDA_ARCH_FEAT_SM90_ALL"
)
_REFUSED_BY_PTXAS = re.compile(r"requires \.target|not supported on \.target|not_supported_before|only_supported_on")
_STRING = re.compile(r"\$str\S*\[\d+\] = \{([\d, ]+)\}")
_NEVER_TRUE = re.compile(r"(?:0|false) ?&& ?(.*)", re.S)  # the text of an assertion


class NeedsNewerArch(CompileError):
    """The source compiles for `arch`, but not for the architecture that was tried."""

    def __init__(self, errors: str, tried: str = "", arch: str = "") -> None:
        sentence = f"This needs {arch}, and it was compiled for {tried}: add --arch {arch} (in Python, arch={arch!r})."
        super().__init__(f"{errors}\n  {sentence}".strip() if arch else errors)
        self.arch = arch


NeedsNewerArch.__name__ = CompileError.__name__  # the name that a notebook shows


def choose_arch(chosen: str | None, default: str, code: str) -> str:
    """A GPU that is newer than NVRTC gets the newest that NVRTC knows."""
    supported = toolchain().archs
    number = arch_number(chosen or default)
    if number not in supported:
        known = f"NVRTC {toolchain().version[0]} compiles for {', '.join(f'sm_{n}' for n in supported)}"
        if chosen:
            raise CompileError(f"There is no architecture {chosen} here: {known}.")
        if number < min(supported):
            raise NeedsNewerArch(f"{known}.", default, f"sm_{min(supported)}")
        return f"sm_{max(n for n in supported if n < number)}"
    return chosen or ("sm_90a" if default == "sm_90" and _ONLY_ON_SM_90A.search(code) else default)


def needed_arch(
    arch: str, result: Result, compile_for: Callable[[str], Result], stubs_in: Callable[[str], list[str]]
) -> str | None:
    """If the code fails on this architecture, or has stubs in its PTX, the oldest on which it does neither."""

    def works_on(other: str) -> bool:
        attempt = compile_for(other)
        return attempt.ok and not stubs_in(attempt.ptx)

    if result.ok:
        clues = " ".join(stubs_in(result.ptx))
        if not clues:
            return None
    else:
        clues = result.log
        # Most failures are plain mistakes, and one try of the architecture with the most features tells.
        if not _REFUSED_BY_PTXAS.search(clues) and (arch_number(arch) == 90 or not compile_for("sm_90a").ok):
            return None
    least = max(map(int, re.findall(r"(?:requires \.target sm_|_SM)(\d+)", clues)), default=0)
    known = [other for other in _MILESTONES if arch_number(other) in toolchain().archs and arch_number(other) >= least]
    others = [f"{arch}a"] * (arch_number(arch) >= 90 and arch[-1].isdigit()) + known
    candidates = (other for other in dict.fromkeys(others) if other != arch and not _is_included(other, arch))
    return next(filter(works_on, candidates), None)


def _is_included(other: str, arch: str) -> bool:
    return other[-1].isdigit() and runs_on(other, arch)


def dead_ends(ptx: str) -> list[str]:
    """The breakpoints, and the messages of the assertions that cannot hold."""
    strings = (bytes(int(number) & 255 for number in numbers.split(",")) for numbers in _STRING.findall(ptx))
    texts = (string.decode("latin-1").rstrip("\0") for string in strings)
    return [*re.findall(r"\bbrkpt\b", ptx), *(match[1] for match in map(_NEVER_TRUE.fullmatch, texts) if match)]
