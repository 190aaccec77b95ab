"""Files as people save them, headers of their own, and what the cache is keyed on."""

import sys

import numpy as np
import pytest

import workbench as wb
from workbench import CompileError
from workbench.compiler import compile_cuda, nvrtc, read_source
from workbench.compiler.source import files

TEXT = "// café\n#define ONE \\\n 1\n__global__ void k(int* y) { *y = ONE; }\n"
USES_VALUE = '#include "value.h"\n__global__ void k(int* y) { *y = VALUE; }'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_newline_reads_the_same(tmp_path, encoding, newline):
    (tmp_path / "a b.cu").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_source(tmp_path / "a b.cu") == TEXT


def test_other_encodings_are_harmless_in_comments_or_refused_by_name(tmp_path):
    (tmp_path / "a.cu").write_text(TEXT, "latin-1")
    assert list(wb.load(tmp_path / "a.cu")) == ["k"]
    (tmp_path / "a.cu").write_text(TEXT, "utf-16-le")
    with pytest.raises(CompileError, match="save it as UTF-8"):
        wb.load(tmp_path / "a.cu")


def test_comments_and_strings_count_towards_no_limit_on_expressions():
    comments = ("//" + "-(" * 39 + "\n") * 600
    assert compile_cuda(comments + f'__global__ void k() {{ printf("{"=" * 30_000}"); }}').declarations


def test_pasted_characters_change_nothing():
    pasted = "\ufeff" + TEXT.replace("\n", "\r\n").replace("void ", "void\xa0\u200b")
    assert compile_cuda(pasted).program.ptx == compile_cuda(TEXT).program.ptx
    assert files.clean('printf("a\xa0b");') == 'printf("a\xa0b");'


def test_what_cannot_be_read_is_refused(tmp_path):
    (tmp_path / "a.cubin").write_bytes(b"\x7fELF\0\0")
    for path, words in (("a.cubin", "not a text file"), ("absent.cu", "Cannot read"), (".", "Cannot read")):
        with pytest.raises(CompileError, match=words):
            read_source(tmp_path / path)
    for source, words in (
        (" " * (files.MAX_SOURCE_CHARACTERS + 1), "over the limit"),
        ("a\n\0", "line 2"),
        (b"", "source text"),
    ):
        with pytest.raises(CompileError, match=words):
            wb.compile(source)


def test_an_edited_header_is_compiled_again_and_an_unchanged_one_is_not(tmp_path, monkeypatch):
    folder = tmp_path / "mes en-têtes"
    (folder / "sub").mkdir(parents=True)
    (folder / "value.h").write_text('#pragma once\n#include "sub/inner.h"\n#include "value.h"\n')
    for value in (1234, 5678):
        (folder / "sub" / "inner.h").write_text(f"#define VALUE {value}\r\n", "utf-8-sig")
        assert str(value) in compile_cuda(USES_VALUE, options=["-I", folder]).program.ptx
    monkeypatch.setattr(nvrtc, "_compile", None)
    assert repr(compile_cuda(USES_VALUE, options=["-I", folder]).resolve("k")) == "void k(int* y)"


def test_an_edit_deep_in_a_large_library_is_seen(tmp_path):
    (tmp_path / "value.h").write_text('#include "0.h"')
    for number in range(40):
        (tmp_path / f"{number}.h").write_text(f"#include <{number + 1}.h>\n")
    for value in (1234, 5678):
        (tmp_path / "40.h").write_text(f"#define VALUE {value}\n")
        assert str(value) in compile_cuda(USES_VALUE, options=[f"-I{tmp_path}"]).program.ptx


def test_a_header_named_by_a_macro_is_never_stale(tmp_path):
    source = USES_VALUE.replace('#include "value.h"', '#define NAME "value.h"\n#include NAME')
    for value in (1234, 5678):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        assert str(value) in compile_cuda(source, options=[f"-I{tmp_path}"]).program.ptx


def test_include_next_is_never_stale(tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
    (tmp_path / "first" / "value.h").write_text("#include_next <value.h>\n")
    for value in (1234, 5678):
        (tmp_path / "second" / "value.h").write_text(f"#define VALUE {value}\n")
        options = ["-I", tmp_path / "first", "-I", tmp_path / "second"]
        assert str(value) in compile_cuda(USES_VALUE, options=options).program.ptx


def test_has_include_sees_a_new_header(tmp_path):
    source = '__global__ void k(int* y) {\n#if __has_include("new.h")\n*y = 5678;\n#endif\n}'
    assert "5678" not in compile_cuda(source, options=["-I", tmp_path]).program.ptx
    (tmp_path / "new.h").touch()
    assert "5678" in compile_cuda(source, options=["-I", tmp_path]).program.ptx


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize("name", ["M\udcfcller", "-draft", "~draft", "a\\b"])
def test_files_and_folders_may_have_odd_names(tmp_path, monkeypatch, name):
    (folder := tmp_path / name).mkdir()
    (folder / "value.h").write_text("#define VALUE 1234")
    (folder / f"{name}.cu").write_text(USES_VALUE)
    monkeypatch.chdir(folder)
    trace = wb.load(f"{name}.cu").k[1, 1].trace(np.zeros(1, np.int32))
    assert trace.arrays["y"][0] == 1234 and trace.accesses.line.tolist() == [2]


def test_a_module_saves_a_folder_given_as_a_path(tmp_path):
    (folder := tmp_path / "Zoë's headers").mkdir()
    (folder / "value.h").write_text("#define VALUE 1234")
    wb.compile(USES_VALUE, options=["-I", folder]).save(tmp_path / "saved.cu")
    assert "1234" in wb.load(tmp_path / "saved.cu").k.ptx


def test_header_cells():
    headers = {"value.h": '#include "base.h"\n#define VALUE base()', "base.h": "__device__ int base() { return 4321; }"}
    assert "4321" in compile_cuda(USES_VALUE, headers=headers).program.ptx
    with pytest.raises(CompileError, match=r"base.h, line 2: .*\n  2 \| oops"):
        compile_cuda(USES_VALUE, headers=headers | {"base.h": "\noops"})


def test_a_file_names_itself_in_errors_and_in_the_ptx(tmp_path):
    path = tmp_path / "mon café.cu"
    program = compile_cuda(TEXT, path=path).program
    assert program.source_name in program.syntax.files.values()
    shown = "mon caf%C3%A9.cu" if sys.platform == "win32" else path.name
    with pytest.raises(CompileError, match=f"{shown}, line 1"):
        compile_cuda("oops", path=path)


def test_a_long_expression_compiles_or_is_refused_and_never_ends_python():
    def kernel(terms, depth=0):
        return f"__global__ void k(int* o, int x) {{ *o = {'(' * depth}{'!' * terms}x{')' * depth}; }}"

    assert compile_cuda(kernel(19_000, 1900)).declarations
    for source in (kernel(500_000), kernel(1, 100_000)):
        with pytest.raises(CompileError, match="over the limit"):
            compile_cuda(source)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let a working folder be deleted")
def test_a_deleted_working_folder_is_just_empty(tmp_path, monkeypatch):
    (tmp_path / "value.h").write_text("#define VALUE 5")
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    y = np.zeros(1, np.int32)
    wb.compile(USES_VALUE, options=["-Iinclude", f"-I{tmp_path}"]).k[1, 1](y)
    assert y[0] == 5
    with pytest.raises(CompileError, match="value.h"):
        wb.compile(USES_VALUE)
