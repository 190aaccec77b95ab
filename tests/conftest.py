"""Fixtures for the whole suite: `backend` runs a test on both back ends, and the `gpu` marker skips without one."""

import pytest

import workbench as wb
from workbench.launch.devices import why_no_gpu


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and skips with the reason when there is none")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"needs a GPU, but {reason}")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    with wb.use(backend=request.param):
        yield request.param


@pytest.fixture
def on_cpu():
    with wb.use(backend="cpu"):
        yield
