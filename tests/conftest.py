"""Fixtures for the whole suite: `backend` runs a test on both back ends, and the `gpu` marker skips without one."""

import pytest

import workbench as wb
from workbench.launch.devices import why_no_gpu

SLOW_FOLDERS = {"browser", "docs", "install", "notebooks", "simulator"}


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and skips with the reason when there is none")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For `make test`'s workers: slow folders go first, and tests that share costly fixtures stay together."""
    if not hasattr(config, "workerinput"):
        return
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)
    for item in items:
        group = "browser" if item.path.parent.name == "browser" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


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
