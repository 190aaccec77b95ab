"""A disk cache of compiled things. It only ever saves time: whatever goes wrong with it counts as a miss."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

MAX_BYTES = 512 << 20
MAX_ENTRIES = 8192
_SHARDS = 16  # each is bounded by itself, so that a write looks at only a few of the entries
_CHECKSUM_BYTES = hashlib.sha256().digest_size

Key = Sequence[str | bytes]


def folder() -> Path:
    """Where the cache lives. Raises OSError for a user with no home, as in a container."""
    try:
        chosen = os.environ.get("WORKBENCH_CACHE") or user_cache_path("kernel-workbench", appauthor=False)
        return Path(chosen).expanduser()
    except RuntimeError:
        raise OSError("there is no home folder") from None


def describe() -> str:
    """The folder, and what to do if nothing can be kept there."""
    remedy = "so every process compiles afresh: set WORKBENCH_CACHE to a folder of your own"
    try:
        place = folder()
    except OSError as error:
        return f"{error}, {remedy}"
    return str(place) if is_usable() else f"{place} is full, read-only or open to others, {remedy}"


def is_usable() -> bool:
    write("probe", [], probe := os.urandom(8))
    return read("probe", []) == probe


def fetch(kind: str, key: Key, build: Callable[[], bytes]) -> bytes:
    """The bytes stored under this key, built and stored if there are none."""
    data = read(kind, key)
    if data is None:
        data = build()
        write(kind, key, data)
    return data


def read(kind: str, key: Key) -> bytes | None:
    try:
        path = _path(kind, key)
        if not _is_private(path.parent):
            return None
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, data):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return data


def write(kind: str, key: Key, data: bytes) -> None:
    if len(data) > MAX_BYTES // _SHARDS:
        return
    with suppress(OSError):
        path = _path(kind, key)
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if _is_private(path.parent):
            path.touch(mode=0o600)
            path.write_bytes(_checksum(path, data) + data)  # a reader that comes in between sees a miss
            _evict(path.parent)


def _path(kind: str, key: Key) -> Path:
    digest = hashlib.sha256()
    for part in key:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little") + data)
    return folder() / f"shard-{digest.digest()[0] % _SHARDS:x}" / f"{kind}-{digest.hexdigest()[:40]}"


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def _is_private(shard: Path) -> bool:
    """Entries are code that will run, so nobody else may be able to write them."""
    status = shard.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _evict(shard: Path) -> None:
    entries = []
    for entry in os.scandir(shard):
        with suppress(OSError):  # another process may be evicting too
            status = entry.stat()
            entries.append((status.st_mtime_ns, status.st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES // _SHARDS or count > MAX_ENTRIES // _SHARDS:
            with suppress(OSError):
                os.unlink(path)
