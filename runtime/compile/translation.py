"""The lock under which Python is translated, since kernels share what is known of their helpers."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from vyre.runtime.compile.garbage import collecting_rarely

_locks = [threading.RLock()]
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=lambda: _locks.append(threading.RLock()))


@contextmanager
def translating() -> Iterator[None]:
    """Hold the lock. A forked child gets a new one, as the thread that held the old may be gone."""
    with _locks[-1], collecting_rarely():
        yield
