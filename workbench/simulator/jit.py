"""Turns LLVM IR into functions that this process can call, and keeps the machine code on disk."""

import ctypes
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache as memoized
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from workbench import cache


class Processor(NamedTuple):
    """What to generate code for, in LLVM's names."""

    triple: str
    name: str
    features: str


# JITLink keeps a library's sections together, which small position-independent code relies on. Windows has only LLVM's
# older linker, which may put them anywhere, and is sound only for ELF.
_HAS_JITLINK = sys.platform != "win32"
_OBJECT_FORMAT, _CODE_MODEL = ("", ("pic", "small")) if _HAS_JITLINK else ("-elf", ("static", "large"))

_lock = threading.Lock()
_serial_numbers = itertools.count()


def load(
    kind: str, key: Sequence[str], build: Callable[[], ir.Module], names: Iterable[str], optimise: bool = True
) -> dict[str, int]:
    """The addresses of some functions of a module, valid for the life of the process.

    `key` must determine the module, since `build` is called only when the disk cache lacks it.
    The module may call the C library.
    """
    names = list(names)
    code = cache.fetch(kind, _full_key(key, optimise), lambda: machine_code(build(), host(), optimise))
    library_builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in names:
        library_builder.export_symbol(name)
    with _lock:
        library = library_builder.link(_linker(), f"{kind}-{next(_serial_numbers)}")
    # Freeing the library would unmap its code, and a daemon thread may be running that even while Python exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return {name: library[name] for name in names}


def is_cached(kind: str, key: Sequence[str]) -> bool:
    return cache.read(kind, _full_key(key, optimise=True)) is not None


def _full_key(key: Sequence[str], optimise: bool) -> list[str]:
    return [*key, *host(), f"{llvm.llvm_version_info} {optimise=}"]


@memoized
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return Processor(llvm.get_process_triple() + _OBJECT_FORMAT, llvm.get_host_cpu_name(), features)


def machine_code(module: ir.Module, processor: Processor, optimise: bool = True) -> bytes:
    """An object file."""
    level = 3 if optimise else 0
    machine = _target_machine(processor, level)
    module.triple = processor.triple
    module.data_layout = str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = True
    with llvm.parse_assembly(str(module), llvm.create_context()) as parsed:
        parsed.verify()
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(parsed, passes)
        return machine.emit_object(parsed)


def _target_machine(processor: Processor, level: int) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, level, *_CODE_MODEL)


@memoized
def _linker() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(_target_machine(host(), 0), use_jit_link=_HAS_JITLINK)
