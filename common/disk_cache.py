"""The cache on disk, of compiled kernels and their object code.

An entry is a file named for its key: a line with the digest of the rest, then its bytes. It is
published by rename, so writers may race. Whatever goes wrong with an entry or with the folder only
costs a compilation.

The least recently used entries are evicted; an entry's modification time is its last use. Listing
the folder is slow, and processes share no count, so only some writers sweep it. They are drawn by
the digests of their entries, with a chance in proportion to the room that an entry takes.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from blake3 import blake3

from vyre.common.files import replacing

MOST_BYTES = 256 << 20
MOST_ENTRIES = 1024
_SWEEPS = 32
"""How many sweeps there are, on average, while a whole cache's worth is written."""
_KEPT = 0.75
"""The share that a sweep leaves. The rest fills before the next sweep once in e^8 times."""
_OURS = re.compile(r"[0-9a-f]{64}|\.vyre-[0-9a-f]{16}\.part")
"""Entries, and drafts that a killed process left. The folder may hold a user's files too."""


def _folder() -> Path:
    if chosen := os.environ.get("VYRE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vyre")


def fetch(key: str) -> bytes | None:
    """The entry for a key, if there is a sound one."""
    try:
        digest, _, entry = (_folder() / key).read_bytes().partition(b"\n")
    except (OSError, RuntimeError):
        return None
    if digest != _seal(key, entry):
        return None
    with suppress(OSError):
        os.utime(_folder() / key)
    return entry


def publish(key: str, entry: bytes) -> None:
    seal = _seal(key, entry)
    with suppress(OSError, RuntimeError):
        _folder().mkdir(parents=True, exist_ok=True)
        with replacing(_folder() / key) as stream:
            stream.write(seal + b"\n" + entry)
        if int(seal[:8], 16) / 2**32 < _SWEEPS * _share(len(entry)):
            _sweep()


def _share(nbytes: int) -> float:
    """How much of the cache an entry takes."""
    return max(nbytes / MOST_BYTES, 1 / MOST_ENTRIES)


def _sweep() -> None:
    entries = []
    for path in _folder().iterdir():
        with suppress(OSError):  # another process may be sweeping too
            if _OURS.fullmatch(path.name):
                status = path.stat()
                entries.append((status.st_mtime_ns, _share(status.st_size), path))
    taken = 0.0
    for _, share, path in sorted(entries, reverse=True):
        if (taken := taken + share) > _KEPT:
            with suppress(OSError):
                path.unlink()


def _seal(key: str, entry: bytes) -> bytes:
    return blake3(key.encode() + entry).hexdigest().encode()
