"""What asynchronous instructions have in flight, and the rules of the PTX manual for it.

The reference runs a workgroup's threads in step, and copies and multiplies at once, so a missing
wait would go unseen. Instead each word of the tiles' array remembers who last wrote and read it,
and in which *epoch*: the time between two barriers. It is an error

- to read a word before its copy has been waited for, or to write it then;
- to read what another thread wrote, or to write what another read, in the same epoch;
- to write a word that a `wgmma` or a tensor store in flight still reads;
- for those, or a tensor load, to touch what a thread wrote with no proxy fence and barrier since;
- to end the kernel with anything in flight.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from xdsl.ir import Operation, SSAValue

from vyre.backends.reference.buffers import Access, Buffer
from vyre.backends.reference.threads import Batch, Threads, pick, run_starts, spread
from vyre.common.errors import LaunchError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.scalars import Array
from vyre.dialects.tile import hardware
from vyre.passes.base import ops_of

SEVERAL = -1
"""In place of a thread: a subgroup, a warpgroup or the copy engine."""
NEVER, IN_FLIGHT = -1, 1 << 40
"""In place of an epoch."""
_ON_SHARED = (
    *(hardware.CpAsyncOp, hardware.LdmatrixOp, hardware.MbarrierOp, hardware.WgmmaOp),
    *(hardware.TensorLoadOp, hardware.TensorStoreOp),
)


def watched_array(function: kernel.FuncOp) -> SSAValue | None:
    """The workgroup array that a function's hardware ops use."""
    ops = ops_of(function, hardware.HardwareOp)
    return next((op.operands[0] for op in ops if isinstance(op, _ON_SHARED)), None)


def fault(op: Operation, what: str) -> NoReturn:
    fix = "mend the lowering: on a GPU this would give wrong results, or hang."
    raise LaunchError(f"`{op.name}` {what}", code="E-PROTOCOL", fix=fix, place=place_of(op))


@dataclass
class Mbarrier:
    arrivals: int
    """How many arrivals end a phase."""
    made: int
    """The epoch of its `init`."""
    pending: int
    phase: int = 0
    nbytes: int = 0
    """The bytes that are expected and have not arrived."""
    waited: int = NEVER
    words: dict[int, list[Array]] = field(default_factory=lambda: defaultdict(list))
    """What the copies of each phase fill."""


@dataclass
class Queue:
    """Work that has been started since the last commit, and the groups that are committed."""

    open: list[Any] = field(default_factory=list)
    groups: list[list[Any]] = field(default_factory=list)


class Workgroup:
    """One workgroup's array, and all that is in flight on it."""

    def __init__(self, words: Array) -> None:
        self.words, self.epoch = words, 0
        self._written, self._read, self._fenced = np.full((3, len(words)), NEVER)
        self._writer, self._reader, self._users = np.zeros((3, len(words)), int)
        self.queues: dict[str, Queue] = defaultdict(Queue)
        self.mbarriers: dict[int, Mbarrier] = {}
        self.sums: dict[int, Array | None] = {}
        """The results of `wgmma`, by ticket."""
        self.landed: set[int] = set()
        """The tickets that have been waited for."""
        self.is_fenced = False
        """Whether a `wgmma_fence` has come since the last commit."""

    def _check_range(self, op: Operation, cells: Array) -> None:
        if cells.size and not 0 <= cells.min() <= cells.max() < len(self.words):
            fault(op, "reaches outside the workgroup's array")

    def _check_written(self, op: Operation, cells: Array, by: Array | int, is_async: bool) -> None:
        self._check_range(op, cells)
        written = self._written[cells]
        if (written == IN_FLIGHT).any():
            fault(op, "touches memory whose copy has not been waited for")
        if ((written == self.epoch) & ((self._writer[cells] != by) | (by == SEVERAL))).any():
            fault(op, "touches what another lane wrote, with no barrier between")
        if is_async and (self._fenced[cells] >= self.epoch).any():
            fault(op, "touches what a lane wrote, with no proxy fence and barrier between")

    def read(self, op: Operation, cells: Array, by: Array | int, *, is_async: bool = False) -> None:
        """An asynchronous read lasts until `release`."""
        self._check_written(op, cells, by, is_async)
        if is_async:
            self._users[cells] += 1
            return
        is_shared = (self._read[cells] == self.epoch) & (self._reader[cells] != by)
        self._read[cells], self._reader[cells] = self.epoch, by
        self._reader[cells[is_shared | (self._reader[cells] != by)]] = SEVERAL

    def release(self, cells: Array) -> None:
        self._users[cells] -= 1
        self._read[cells], self._reader[cells] = self.epoch, SEVERAL

    def write(
        self, op: Operation, cells: Array, by: Array | int, *, by_engine: bool = False
    ) -> None:
        self._check_written(op, cells, by, by_engine)
        if self._users[cells].any():
            fault(op, "overwrites what an instruction in flight still reads")
        is_others = (self._reader[cells] != by) | (by == SEVERAL)
        if ((self._read[cells] == self.epoch) & is_others).any():
            fault(op, "overwrites what another lane read, with no barrier between")
        self._written[cells], self._writer[cells] = self.epoch, by
        self._fenced[cells] = NEVER if by_engine else IN_FLIGHT

    def set_written(self, cells: Array, epoch: int) -> None:
        self._written[cells] = epoch

    def proxy_fence(self, threads: Array) -> None:
        is_own = np.isin(self._writer, threads) & (self._written != IN_FLIGHT)
        self._fenced[is_own & (self._fenced == IN_FLIGHT)] = self.epoch

    @property
    def is_busy(self) -> bool:
        return bool((self._written == IN_FLIGHT).any() or self._users.any())


class Engines:
    """The workgroups of one batch."""

    def __init__(
        self, batch: Batch, array: Buffer, function: kernel.FuncOp, slots: Sequence[Any]
    ) -> None:
        self._batch, self._array, self._function = batch, array, function
        self._groups = [Workgroup(words) for words in array.data.reshape(batch.groups, -1)]
        names = (argument.name for argument in function.interface.arguments)
        self.arguments = dict(zip(names, slots, strict=False))

    def each(self, threads: Threads) -> Iterator[tuple[Workgroup, slice, Array]]:
        """Each running workgroup, its slice of the running threads, and their local indices."""
        yield from self._split(threads.ids)

    def _split(self, ids: Array) -> Iterator[tuple[Workgroup, slice, Array]]:
        groups, own = np.divmod(ids, self._batch.width)
        starts = [*run_starts(groups).nonzero()[0], len(ids)]
        for part in map(slice, starts, starts[1:]):
            yield self._groups[groups[part.start]], part, own[part]

    def access(self, access: Access, threads: Threads, *, writes: bool) -> None:
        """Note a plain load or store."""
        if access.buffer is self._array:
            cells = spread(access.cells, access.count) % self._array.length
            for group, part, own in self._split(pick(threads.ids, access.positions)):
                (group.write if writes else group.read)(access.op, cells[part], own)

    def barrier(self, threads: Threads) -> None:
        for group, _, _ in self.each(threads):
            group.epoch += 1

    def finish(self) -> None:
        if any(group.is_busy for group in self._groups):
            fault(self._function, "ends while a copy or a product is in flight")
