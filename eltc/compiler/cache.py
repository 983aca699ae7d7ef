"""The disk cache of compiled modules. It is only ever a shortcut: any failure in it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path

import platformdirs

from eltc.base.files import replacing

MAX_BYTES = 512 << 20
_SWEEPS = 256  # while `MAX_BYTES` are written; so the cache passes that limit by about 2 MB
_DIGEST_BYTES = hashlib.sha256().digest_size
# The folder may be one that the user keeps other files in.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.bin|\.[0-9a-f]{16}\.partial")


def folder() -> Path:
    return Path(os.environ.get("ELTC_CACHE_DIR") or platformdirs.user_cache_dir("eltc", appauthor=False))


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def read(key: str) -> bytes | None:
    path = folder() / f"{key}.bin"
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # entries leave in the order of their last use
    return entry[_DIGEST_BYTES:] if entry[:_DIGEST_BYTES] == _digest(key, entry[_DIGEST_BYTES:]) else None


def write(key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        with replacing(folder() / f"{key}.bin") as file:
            file.write(_digest(key, data) + data)
        # Looking at every entry can take longer than a compile. A key is random, so it can draw the writes that do.
        if int(key[:8], 16) / 16**8 < _SWEEPS * len(data) / MAX_BYTES:
            shrink(MAX_BYTES)


def entries() -> list[tuple[Path, int]]:
    """Each file and its size, the most recently used first."""
    found = []
    with contextlib.suppress(OSError), os.scandir(folder()) as files:
        for file in files:
            with contextlib.suppress(OSError):  # another process removed it
                if _OWN_FILE.fullmatch(file.name):
                    found.append((file.stat().st_mtime_ns, file.path, file.stat().st_size))
    return [(Path(path), size) for _, path, size in sorted(found, reverse=True)]


def shrink(limit: int) -> None:
    """Removes entries until they take `limit` bytes at most."""
    total = 0
    for path, size in entries():
        total += size
        if total > limit or not limit:
            path.unlink(missing_ok=True)
