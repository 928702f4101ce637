"""A buffer as the reference holds it, and the part of it that one op reaches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference.threads import Threads
from vyre.dialects.scalars import Array


@dataclass(frozen=True, eq=False)
class Buffer:
    """A buffer's elements: `length` of them, for each workgroup or thread that has its own."""

    name: str
    data: Array
    length: int
    is_workgroup: bool = False
    is_private: bool = False


class Access(NamedTuple):
    """The threads of one op that reach memory, and the cell of `buffer.data` that each reaches."""

    op: Operation
    buffer: Buffer
    positions: Array | None
    """Their positions among the running threads; `None` stands for all."""
    count: int  # type: ignore[assignment]
    cells: Array

    def widen(self, found: Array, threads: Threads) -> Array:
        """What the threads found, with zero for the other running threads."""
        if self.positions is None:
            return found
        result = np.zeros(threads.count, found.dtype)
        result[self.positions] = found
        return result
