"""Mistakes in host code are named, and no program takes Python down."""

import re
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

import workbench as wb
from workbench.programs import child

pytestmark = pytest.mark.usefixtures("on_cpu")
SOURCE = Path(__file__).with_name("host_mistakes.cu")
LINES = SOURCE.read_text().split("\n")


def marked(case):
    return {number for number, text in enumerate(LINES, 1) if case in text.partition("// <- ")[2].split()}


def line_with(text):
    return next(number for number, line in enumerate(LINES, 1) if text in line)


@pytest.mark.parametrize(
    "case, kind, words",
    [
        ("double_free", "api", "frees d_x a second time"),
        ("wrong_direction", "api", "From d_x to host is cudaMemcpyDeviceToHost"),
        ("wrong_free", "api", "which cudaFreeHost releases"),
        ("symbol_overrun", "api", "table has 32 bytes"),
        ("stored_but_unread", "api", "host is host memory"),
        ("only_the_wait_is_checked", "api", "grid of fill is empty"),
        ("shared_without_opt_in", "api", "cudaFuncSetAttribute(fill"),
        ("timed_too_soon", "api", "cudaEventSynchronize(stop)"),
        ("struct_by_value", "host-pointer", "inside a struct"),
        ("host_writes_device", "host-pointer", "The host writes d_y[3]"),
        ("host_frees_device", "host-pointer", "Release it with cudaFree"),
        ("managed_after_free", "out-of-bounds", "managed[2] after it was freed"),
        ("memset_in_elements", "uninitialized", "looks like a count of elements"),
        ("allocated_in_elements", "out-of-bounds", "`n` looks like a count of elements"),
        ("uninitialized_copied", "uninitialized", "d_y[0]"),
        ("second_half_too_soon", "race", "pinned[32]"),
        ("staging_reused", "race", "the host writes it"),
        ("download_read_too_soon", "race", "pinned[5]"),
        ("managed_input_changed", "race", "managed[63]"),
        ("unordered_copy", "race", "between streams"),
        ("memset_not_waited_for", "race", "the memset"),
        ("stale_event", "race", "writes it in stream `a`"),
        ("graph_branches", "race", "the graph's branch"),
        ("registered_too_soon", "race", "(registered memory)"),
        ("wrong_stream_waited_for", "race", "managed[0]"),
        ("error_overwritten", "api", "never reads this error"),
        ("large_host_array", "host-pointer", "large is a host pointer"),
        ("counter_never_zeroed", "uninitialized", "d_x[0]"),
        ("structs", "out-of-bounds", "d_pairs has 3 elements"),
        ("freed_in_another_stream", "race", "frees it in stream `b`"),
        ("allocated_in_another_stream", "race", "allocates it in stream `a`"),
        ("query_ignored", "race", "managed[1]"),
        ("member_of_device_struct", "host-pointer", "The host writes byte 8 of d_pair"),
        ("odd_bytes", "out-of-bounds", "writes it, but d_odd has 15 elements"),
        ("symbol_as_argument", "host-pointer", "cudaGetSymbolAddress"),
        ("host_frees_pinned", "host-pointer", "Release it with cudaFreeHost"),
        ("blas_overrun", "out-of-bounds", "2 x 8 float32, which span 260 bytes of managed"),
        ("blas_unset", "uninitialized", "d_y[0]"),
        ("blas_gaps", "uninitialized", "d_y[1]"),
        ("blas_host_array", "host-pointer", "Host pointer in cublasSscal"),
        ("blas_device_scalar", "host-pointer", "The host reads d_y[0]"),
        ("blas_too_soon", "race", "managed[2]"),
        ("null_pointer", "crash", "pointer that is null"),
        ("stack_overflow", "crash", "stack overflowed"),
        ("aborts", "crash", "SIGABRT"),
    ],
)
def test_a_mistake_is_one_finding(case, kind, words):
    (finding,) = wb.run(SOURCE, [case]).findings
    assert finding.kind == kind and words in finding.message
    assert marked(case) and marked(case) <= set(finding.lines)


def test_a_crash_keeps_what_was_printed(backend):
    run = wb.run(SOURCE, ["null_pointer"], options=["-DFOR_A_GPU"] * (backend == "gpu"))
    assert (run.stdout, run.returncode) == ("before", -signal.SIGSEGV)
    assert set(run.findings[0].lines) == marked("null_pointer")


def test_leaks_and_lost_printf_get_notes():
    run = wb.run(SOURCE, ["printf_not_waited_for"])
    assert (run.stdout, run.findings) == ("", [])
    assert any("greet" in note and "cudaDeviceSynchronize" in note for note in run.notes)
    assert any(note.startswith("Never freed: d_x") and "1,024 bytes" in note for note in run.notes)


@pytest.mark.parametrize("case, name", [("unserved", "cudaNoSuchCall"), ("unserved_blas", "cublasSswap")])
def test_a_call_that_is_not_served_is_named_when_reached(case, name):
    with pytest.raises(wb.Unsupported, match=f"{name}, .*line {line_with(f'CASE({case})')}"):
        wb.run(SOURCE, [case])


def test_the_log_has_each_step_with_its_stream_trace_and_findings():
    with wb.tracing() as traces:
        run = wb.run(SOURCE, ["stale_event"])
    launches = [entry for entry in run.log if entry.kind == "launch"]
    assert [(each.label, each.stream) for each in launches] == [("fill<<<1, 64>>>", "a"), ("twice<<<1, 64>>>", "b")]
    assert [each.trace for each in launches] == traces == run.traces
    assert all(each.findings == run.findings for each in launches)
    assert traces[1].arrays["d_y"].tolist() == [2] * 64


@pytest.mark.slow
def test_a_trace_of_vectors_and_structs_has_their_fields_and_is_drawn(tmp_path):
    source = """#include <cuda_bf16.h>
    __global__ void k(float4* v, __nv_bfloat16* h, int (*rows)[2]) { *v = {1, 2, 3, 4}, *h = 2.5f, rows[0][1] = 1; }
    int main() {
        float4* v;
        __nv_bfloat16* h;
        int (*rows)[2];
        cudaMalloc(&v, 16), cudaMalloc(&h, 2), cudaMalloc(&rows, 8), k<<<1, 1>>>(v, h, rows);
    }"""
    with wb.tracing():
        (trace,) = wb.run(source).traces
    assert (trace.arrays["v"]["z"][0], float(trace.arrays["h"][0])) == (3, 2.5)
    trace.save(tmp_path / "trace.png")


@pytest.mark.slow
def test_allocations_from_one_loop_are_told_apart():
    source = """__global__ void k(float* a, float* b) { a[0] = 1, b[0] = 2, b[2] = 3; }
    int main() {
        float* d[2];
        for (int i = 0; i < 2; i++) cudaMalloc(&d[i], 4 * (i + 1));
        k<<<1, 1>>>(d[0], d[1]);
    }"""
    with wb.tracing():
        (trace,) = wb.run(source).traces
    assert {name: values[0] for name, values in trace.arrays.items()} == {"d[i]": 1, "d[i]#2": 2}
    assert trace.why("d[i]#2", 0).value == 2
    assert "d[i]#2 was allocated on line 4 with 8 bytes" in trace.findings[0].message


@pytest.mark.parametrize("how", ["timeout", "Ctrl-C"])
def test_stopping_leaves_no_process_or_file(how, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pids, add = [], child.Output.add

    def watch(output, data):
        pids.extend(map(int, data.split()))
        add(output, data)
        if how == "Ctrl-C" and data and len(pids) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(child.Output, "add", watch)
    if how == "timeout":
        assert wb.run(SOURCE, ["endless"], timeout=1).was_stopped
    else:
        with pytest.raises(KeyboardInterrupt):
            wb.run(SOURCE, ["endless"])
    _, alive = psutil.wait_procs([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)], timeout=5)
    assert len(pids) == 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert not list(tmp_path.iterdir())


def test_a_run_keeps_no_file_open():
    wb.run(SOURCE, ["stale_event"])
    before = psutil.Process().num_fds()
    run = wb.run(SOURCE, ["stale_event"])
    assert run.findings and psutil.Process().num_fds() <= before


def test_a_timeout_ends_a_kernel_too():
    run = wb.run(SOURCE, ["endless_kernel"], timeout=2)
    assert (run.was_stopped, run.returncode, run.stdout) == (True, -signal.SIGKILL, "hello\n")


def test_a_launch_sized_for_a_gpu_is_named_and_not_waited_for():
    run = wb.run(SOURCE, ["sized_for_a_gpu"], timeout=60)
    assert re.search(rf"churn<<<64, 1>>>, launched on line {line_with('CASE(sized_for')}.*real GPU", run.notes[-2])
    assert "cannot end within 60 s" in run.notes[-1]


def test_an_allocation_sized_for_a_gpu_fails_with_a_note():
    run = wb.run(SOURCE, ["huge"])
    assert run.returncode == 2 and any("sized for a real GPU" in note for note in run.notes)


def test_output_is_shown_within_a_cap(capsys):
    run = wb.run(SOURCE, ["chatty"])
    assert len(run.stdout) == 300_000 and capsys.readouterr().out == run.stdout[:200_000]
    assert any("cut after 200,000" in note for note in run.notes)
