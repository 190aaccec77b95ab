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
