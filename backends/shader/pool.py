"""Device memory that is used again, since a driver takes far longer to allocate than to launch.

A queue runs its commands in order, so a block may go to its next owner while commands of the last
one are still waiting.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

_LEAST_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Block:
    """One buffer of the driver's."""

    size: int
    buffer: Any


def block_size(nbytes: int) -> int:
    """The size class of a request: at most an eighth more, beyond the least size."""
    step = max(_LEAST_BLOCK, 1 << max(nbytes.bit_length() - 4, 0))
    return max(step, nbytes + -nbytes % step)


class Pool:
    """The blocks that nobody owns."""

    def __init__(self) -> None:
        # The collector may release a block at any moment, in any thread, so it only appends here.
        self.released: deque[Block] = deque()
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)
        self._nbytes = 0

    def _sort_released(self) -> None:
        while self.released:
            block = self.released.popleft()
            self._idle[block.size].append(block)
            self._nbytes += block.size

    def take(self, size: int) -> Block | None:
        self._sort_released()
        if not self._idle.get(size):
            return None
        self._nbytes -= size
        return self._idle[size].pop()

    def surplus(self, allowance: int) -> list[Block]:
        """Remove blocks, the largest first, until the rest are within the allowance."""
        self._sort_released()
        removed: list[Block] = []
        while self._nbytes > allowance:
            size = max(size for size, blocks in self._idle.items() if blocks)
            removed.append(self._idle[size].pop())
            self._nbytes -= size
        return removed


class Memory:
    """The first `nbytes` of a block, which goes back to its pool with the last reference."""

    __slots__ = ("__weakref__", "_pool", "block", "nbytes")

    def __init__(self, pool: Pool, block: Block, nbytes: int) -> None:
        self._pool, self.block, self.nbytes = pool, block, nbytes

    def __del__(self) -> None:
        self._pool.released.append(self.block)
