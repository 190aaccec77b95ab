"""Fixtures for the whole suite: `backend` runs a test on both back ends; `gpu` and `slow` markers skip."""

import signal

import pytest

import workbench as wb
from workbench.devices.cuda.discovery import why_no_gpu

# These take longest with an empty cache, so one that started late would leave a core idle.
SLOW_GROUPS = [
    "test_notebooks", "browser", "test_recorded_cases", "test_doc_examples", "test_installing", "test_against_gpu",
    "test_pipelines", "test_mutants", "test_toolchain", "test_building", "test_recorded_programs", "test_features",
]  # fmt: skip


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow, as .ci/run does")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes long to compile or install, and runs only with --slow")
    config.addinivalue_line("markers", "gpu: needs a GPU, and skips with the reason when there is none")
    # A script's background jobs ignore Ctrl-C, and some tests have no other way to stop an endless kernel.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For `make test`'s workers: slow groups go first, and tests that share costly fixtures stay together."""
    if not hasattr(config, "workerinput"):
        return
    places = {group: place for place, group in enumerate(SLOW_GROUPS)}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))


def group_of(item):
    return "browser" if item.path.parent.name == "browser" else item.path.stem


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("runs only with --slow")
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


@pytest.fixture
def attach(monkeypatch):
    """`attach("Tesla T4")` puts a fake GPU in the place of any real one, for the rest of the test."""
    import fake_cuda

    def attach(name="Tesla T4", version=(13, 0)):
        gpu = fake_cuda.FakeGpu(name, version)
        gpu.install(monkeypatch)
        return gpu

    with wb.use(backend="auto"):
        yield attach
    fake_cuda.forget_the_gpu()
