import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench import cache

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_builds_once_for_each_kind_and_key():
    assert cache.fetch("a", ["x", b"y"], lambda: b"first") == b"first"
    assert cache.fetch("a", ["x", b"y"], lambda: b"second") == b"first"
    assert cache.read("b", ["x", b"y"]) is None
    assert cache.read("a", ["xy"]) is None


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_built_again(folder, damage):
    cache.write("a", ["x"], b"value")
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch("a", ["x"], lambda: b"fresh") == b"fresh"
    assert cache.read("a", ["x"]) == b"fresh"


def test_a_folder_that_cannot_be_made_is_harmless(folder):
    folder.write_text("a file is in the way")
    assert cache.fetch("a", ["x"], lambda: b"value") == b"value"


def test_a_user_with_no_home_has_no_cache(monkeypatch):
    def no_home(*_, **__):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("WORKBENCH_CACHE")
    monkeypatch.setattr(cache, "user_cache_path", no_home)
    assert cache.fetch("a", ["x"], lambda: b"value") == b"value"
    assert "no home folder" in cache.describe()


def test_the_report_says_when_nothing_can_be_kept(folder):
    folder.write_text("a file is in the way")
    assert "set WORKBENCH_CACHE" in cache.describe()
    folder.unlink()
    assert cache.describe() == str(folder)


@pytest.mark.parametrize("limit, value, most", [("MAX_BYTES", 16 * 2200, 32), ("MAX_ENTRIES", 48, 48)])
def test_is_bounded(folder, monkeypatch, limit, value, most):
    monkeypatch.setattr(cache, limit, value)
    for number in range(200):
        cache.write("a", [str(number)], bytes(1000))
    assert 16 <= len(entries(folder)) <= most


@posix
def test_is_private_and_distrusts_what_others_could_have_written(folder):
    cache.write("a", ["x"], b"value")
    (entry,) = entries(folder)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry.parent, entry)] == [0o700, 0o700, 0o600]
    entry.parent.chmod(0o777)
    assert cache.read("a", ["x"]) is None


def test_writers_and_readers_of_one_entry_see_whole_values_or_none():
    def use(number):
        cache.write("a", ["x"], bytes([number]) * 100_000)
        return cache.read("a", ["x"])

    with ThreadPoolExecutor(4) as pool:
        found = [data for data in pool.map(use, range(40)) if data is not None]
    assert found and all(len(data) == 100_000 and len(set(data)) == 1 for data in found)
