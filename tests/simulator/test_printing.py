"""The text of printf is shown as it comes, however the launch ends."""

import numpy as np
import pytest

import workbench as wb
from workbench.devices import printing

SOURCE = r"""
__global__ void greet(int* x, int i) { printf("hello %d\n", i); x[i] = 1; }
__global__ void endless(int* x) { printf("started\n"); while (true) atomicAdd(x, 1); }
__global__ void textured(unsigned long long t, float* y) { printf("before\n"); *y = tex1Dfetch<float>(t, 0); }
"""


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


def test_a_trace_prints(module, capsys):
    assert module.greet[1, 1].trace(np.zeros(1, np.int32), 0).output == capsys.readouterr().out == "hello 0\n"


def test_output_comes_while_the_kernel_runs(module, on_cpu, monkeypatch):
    def interrupt(text):
        raise KeyboardInterrupt(text)

    monkeypatch.setattr(printing, "show", interrupt)
    with pytest.raises(KeyboardInterrupt, match="started"), wb.use(max_instructions=10**9):
        module.endless[1, 1](np.zeros(1, np.int32))


def test_a_launch_that_is_stopped_keeps_its_output(module, on_cpu, capsys):
    with pytest.raises(wb.Unsupported):
        module.textured[1, 1](0, np.zeros(1, np.float32))
    with pytest.raises(wb.KernelError):
        module.greet[1, 1](np.zeros(1, np.int32), 7)
    assert capsys.readouterr().out.endswith("before\nhello 7\n")


@pytest.mark.parametrize(
    ("call", "remark"),
    [
        ('"%zu", (size_t)n', "garbles %zu"), ('"100%% %.*f", n, 1.5', "garbles %.*f"), ('"%hhd", n', "garbles %hhd"),
        ('"' + "%d" * 33 + '"' + ", n" * 33, "takes 32 values"), ('"' + "%d" * 32 + '"' + ", n" * 32, ""),
        ('"%%zu %-*d %#llx %5.2lf %hd %.2s %c %p", 5, n, 1ll, 1.5, n, "abc", 65, &n', ""),
    ],
)  # fmt: skip
def test_formats_that_a_gpu_garbles_are_pointed_out(call, remark):
    """As an H200 printed them."""
    notes = wb.compile(f"__global__ void k(int n) {{\nprintf({call}); }}").k[1, 1].trace(2).notes
    assert [remark in note and note.startswith("k, line 2") for note in notes] == [True] * bool(remark)
