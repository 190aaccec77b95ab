import ctypes
import io

import llvmlite.binding as llvm
import pytest
from elftools.elf.elffile import ELFFile
from list_forms import all_statements
from llvmlite import ir
from simulation import form_of, one_of_each_kind

from workbench.simulator import jit
from workbench.simulator.arithmetic import native


def forwarding_to(name):
    """A module whose `forward(int)` calls an outside function."""
    module = ir.Module()
    signature = ir.FunctionType(ir.IntType(32), [ir.IntType(32)])
    function = ir.Function(module, signature, "forward")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(builder.call(ir.Function(module, signature, name), function.args))
    return module


def test_code_calls_the_c_library_and_is_built_once(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    for build in (lambda: forwarding_to("toupper"), lambda: pytest.fail("built again")):
        address = jit.load("test", ["toupper"], build, ["forward"])["forward"]
        assert ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(address)(ord("a")) == ord("A")


def test_a_missing_symbol_is_an_exception():
    with pytest.raises(RuntimeError, match="forward|no_such_function"):
        jit.load("test", ["missing"], lambda: forwarding_to("no_such_function"), ["forward"])


def test_handlers_for_arm_need_no_library():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    statements = [each for each in one_of_each_kind(all_statements()) if "f16" in each or "128" in each]
    module = native.module({f"handler{number}": form_of(each) for number, each in enumerate(statements)})
    code = jit.machine_code(module, jit.Processor("aarch64-unknown-linux-gnu", "generic", ""))
    symbols = list(ELFFile(io.BytesIO(code)).get_section_by_name(".symtab").iter_symbols())
    assert len(symbols) > len(statements) > 0
    assert [each.name for each in symbols if each.name and each["st_shndx"] == "SHN_UNDEF"] == []
