"""Lets a plain `pytest --nbval notebooks` find the patterns in nbval.cfg."""

from pathlib import Path


def pytest_configure(config):
    if not config.getoption("nbval_sanitize_with", None):
        config.option.nbval_sanitize_with = str(Path(__file__).with_name("nbval.cfg"))
