"""One JupyterLab and one Chromium serve all the browser tests."""

import os

import pytest

from .jupyter_lab import FIRST_CELL, find_chromium, open_lab


@pytest.fixture(scope="package")  # no longer, since Playwright keeps an event loop running in this thread
def shared_lab(tmp_path_factory):
    if not find_chromium():
        reason = "the browser tests need Chromium on the PATH (apt-get install chromium)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.run(FIRST_CELL)
        yield lab


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.page.mouse.move(0, 0)
    errors = shared_lab.errors.copy()
    shared_lab.errors.clear()
    assert not errors, "the browser's console has errors"
