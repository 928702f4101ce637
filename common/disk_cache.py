"""The cache on disk, of compiled kernels and their object code.

An entry is a file named for its key: a line with the digest of the rest, then its bytes. It is
published by rename, so writers may race. Whatever goes wrong with an entry or with the folder only
costs a compilation.

The least recently used entries are evicted; an entry's modification time is its last use. Listing
the folder is slow, and processes share no count, so a write sweeps it only now and then: the
entry's digest serves as a random number, and the chance is proportional to the entry's size.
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
"""The share of the cache that a sweep keeps. It overflows before the next with a chance of e^−8."""
_OWN_FILE = re.compile(r"[0-9a-f]{64}|\.vyre-[0-9a-f]{16}\.part")
"""Entries, and temporary files that a killed process left. Other files are not ours to evict."""


def _folder() -> Path:
    if chosen := os.environ.get("VYRE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vyre")


def fetch(key: str) -> bytes | None:
    """The entry for a key, unless it is absent or corrupt."""
    try:
        digest, _, entry = (_folder() / key).read_bytes().partition(b"\n")
    except (OSError, RuntimeError):
        return None
    if digest != _digest(key, entry):
        return None
    with suppress(OSError):
        os.utime(_folder() / key)
    return entry


def publish(key: str, entry: bytes) -> None:
    digest = _digest(key, entry)
    with suppress(OSError, RuntimeError):
        _folder().mkdir(parents=True, exist_ok=True)
        with replacing(_folder() / key) as stream:
            stream.write(digest + b"\n" + entry)
        if int(digest[:8], 16) / 2**32 < _SWEEPS * _share(len(entry)):
            _sweep()


def _share(nbytes: int) -> float:
    """How much of the cache an entry takes."""
    return max(nbytes / MOST_BYTES, 1 / MOST_ENTRIES)


def _sweep() -> None:
    entries = []
    for path in _folder().iterdir():
        with suppress(OSError):  # another process may be sweeping too
            if _OWN_FILE.fullmatch(path.name):
                status = path.stat()
                entries.append((status.st_mtime_ns, _share(status.st_size), path))
    taken = 0.0
    for _, share, path in sorted(entries, reverse=True):
        if (taken := taken + share) > _KEPT:
            with suppress(OSError):
                path.unlink()


def _digest(key: str, entry: bytes) -> bytes:
    return blake3(key.encode() + entry).hexdigest().encode()
