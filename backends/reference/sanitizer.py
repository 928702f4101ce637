"""The sanitizer: finds races by happens-before, so that one run is enough.

Each access is stamped with its thread and its time, and compared with the remembered stamps of
every kind of access that conflicts with it. Whatever `Ordering` cannot put before it is a race,
however the two happened to be scheduled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from xdsl.ir import Operation, SSAValue

from vyre.backends.reference.axes import Indices
from vyre.backends.reference.buffers import Access
from vyre.backends.reference.ordering import TIME_BITS, TIME_MASK, Ordering
from vyre.backends.reference.shadow import Kind, Shadow
from vyre.backends.reference.threads import Batch, Threads, describe_thread, pick, spread
from vyre.common.errors import LaunchError, Note, RaceError, warn
from vyre.dialects import kernel, tile
from vyre.dialects.attributes import Order, OrderAttr, Reduction, Scope
from vyre.dialects.base import place_of
from vyre.dialects.kernel import Update
from vyre.dialects.scalars import Array, Scalar
from vyre.passes.base import walk

_CONFLICTS = {
    Kind.READ: (Kind.WRITE, Kind.ATOMIC_WRITE),
    Kind.WRITE: tuple(Kind),
    Kind.ATOMIC_READ: (Kind.WRITE,),
    Kind.ATOMIC_WRITE: (Kind.WRITE, Kind.READ),
}
_SCOPES: dict[type, Scope] = {
    kernel.SubgroupBarrierOp: Scope.SUBGROUP,
    kernel.BarrierOp: Scope.WORKGROUP,
    kernel.UniformLoadOp: Scope.WORKGROUP,
    tile.LoadOp: Scope.WORKGROUP,
    tile.StoreOp: Scope.WORKGROUP,
    kernel.GridSyncOp: Scope.GRID,
}


def _kind_of(op: Operation) -> Kind | None:
    """The kind of an access; `None` for one that is `stale_ok`, and so never races."""
    if not isinstance(op, kernel.AccessOp):
        return Kind.WRITE if type(op) is tile.StoreOp else Kind.READ
    if _order_of(op) is Order.STALE_OK:
        return None
    if op.is_atomic:
        return Kind.ATOMIC_WRITE if op.writes else Kind.ATOMIC_READ
    return Kind.WRITE if op.writes else Kind.READ


class _Event:
    """One op's access, with a cell and a stamp for each thread."""

    def __init__(
        self, access: Access, threads: Threads, shadow: Shadow, ordering: Ordering
    ) -> None:
        self.op, self.buffer, self.shadow = access.op, access.buffer, shadow
        self.ids = pick(threads.ids, access.positions)
        self.cells = spread(access.cells, access.count)
        self.stamps = ordering.stamps(self.ids)


class Sanitizer:
    """Watches one dispatch. With `strict`, what would be a warning is an error."""

    def __init__(self, function: kernel.FuncOp, *, strict: bool) -> None:
        self._strict, self._ordering = strict, Ordering(function.interface.lanes)
        self._kinds: dict[Operation, Kind | None] = {}
        self._watched: dict[SSAValue, set[Kind]] = defaultdict(set)
        """For each buffer, the kinds of access that another op of the function conflicts with."""
        self._updated: set[SSAValue] = set()
        self._publishes = False
        for op in walk(function.body):
            if isinstance(op, kernel.AccessOp | kernel.UniformLoadOp | tile.BoxOp):
                kind = self._kinds[op] = _kind_of(op)
                self._watched[op.operands[0]].update(_CONFLICTS[kind] if kind else ())
                if kind is Kind.ATOMIC_WRITE:
                    self._updated.add(op.operands[0])
            self._publishes |= type(op) is kernel.FenceOp or _order_of(op) is Order.RELEASE
        self._shadows: dict[SSAValue, Shadow] = {}
        self._timeline: list[Operation] = [function]
        """The op that ran at each time."""
        self._warned: set[tuple[str, Operation]] = set()
        self.indices = Indices()

    def begin(self, batch: Batch) -> None:
        self._batch = batch
        self._ordering.begin(batch)
        self._shadows = {key: s for key, s in self._shadows.items() if s.written is None}

    def synchronize(self, op: Operation, threads: Threads) -> None:
        if type(op) is kernel.FenceOp:
            self._ordering.fence(op.scope.data, threads.ids)
        else:
            self._ordering.barrier(_SCOPES[type(op)], threads)

    def load(self, access: Access, threads: Threads) -> None:
        kind = self._kinds[access.op]
        if (event := self._event(access, threads)) is None:
            return
        self._check_written(event)
        if kind is not None:
            self._check_and_add(event, kind)
        if kind is Kind.ATOMIC_READ and (published := event.shadow.published) is not None:
            acquires = _order_of(event.op) is Order.ACQUIRE
            self._ordering.read(event.ids, published.take(event.cells), acquires=acquires)

    def store(self, access: Access, threads: Threads, was_there: Array, has_won: Array) -> None:
        """The flags say whether a thread's value is what the cell held before, and holds after."""
        kind, ordering = self._kinds[access.op], self._ordering
        if (event := self._event(access, threads)) is None:
            return
        if event.shadow.written is not None:
            event.shadow.written[event.cells] = True
        if kind is Kind.WRITE:
            self._write(event, spread(was_there, access.count), spread(has_won, access.count))
        elif kind is not None:
            self._check_and_add(event, kind)
        if (published := event.shadow.published) is not None:
            if _order_of(event.op) is Order.RELEASE:
                published[event.cells] = ordering.release(event.ids)
            else:
                published[event.cells] = ordering.fenced(event.ids) if kind is not Kind.WRITE else 0

    def update(
        self, access: Access, threads: Threads, operand: Array, before: Array, found: Array
    ) -> None:
        """An atomic. One that cannot change its cell, such as `or 0`, counts as a read."""
        if (event := self._event(access, threads)) is None:
            return
        op, shadow = event.op, event.shadow
        writes = _may_change(op, operand) if isinstance(op, kernel.AtomicOp) else found == operand
        self._check_written(event)
        for kind, chosen in ((Kind.ATOMIC_WRITE, writes), (Kind.ATOMIC_READ, ~writes)):
            if kind in self._watched[op.operands[0]] and chosen.any():
                self._check_and_add(event, kind, None if chosen.all() else chosen.nonzero()[0])
        if shadow.written is not None:
            shadow.written[event.cells] = True
        if shadow.published is None:
            return
        if isinstance(op, kernel.AtomicOp):
            self._ordering.update(event.ids, event.cells, np.ones(1, np.bool_), shadow.published)
            return
        turn = np.where(found != before, 2, writes).argsort(kind="stable")
        self._ordering.update(event.ids[turn], event.cells[turn], writes[turn], shadow.published)

    def out_of_bounds(self, op: Operation, thread: int, what: str) -> None:
        fix = "test the index against the buffer's length first."
        self._warn("W-OUT-OF-BOUNDS", op, f"in {self._batch.describe(thread)}, {what}", fix)

    def _event(self, access: Access, threads: Threads) -> _Event | None:
        """The access with its stamps; `None` if it can neither race nor be reported."""
        buffer, key, kind = access.buffer, access.op.operands[0], self._kinds[access.op]
        watched = self._watched[key]
        publishes = self._publishes and key in self._updated
        if buffer.is_private or not (kind in watched or publishes or buffer.is_workgroup):
            return None
        if key not in self._shadows:
            cells, is_workgroup = len(buffer.data), buffer.is_workgroup
            self._shadows[key] = Shadow(
                cells, self._ordering, is_workgroup=is_workgroup, publishes=publishes
            )
        self._timeline.append(access.op)
        return _Event(access, threads, self._shadows[key], self._ordering)

    def _unsynchronized(
        self, event: _Event, kind: Kind, among: Array | None
    ) -> Iterator[tuple[Array, Array]]:
        """Which threads no barrier orders after an access of this kind, and its stamps."""
        cells, stamps, ids = (pick(a, among) for a in (event.cells, event.stamps, event.ids))
        for side in event.shadow.stamps[kind].sides() if kind in event.shadow.stamps else ():
            earlier = side.take(cells)
            if earlier.any() and len(found := self._ordering.unordered(earlier, stamps, ids)):
                yield found if among is None else among.take(found), earlier.take(found)

    def _unordered(self, event: _Event, positions: Array, earlier: Array) -> tuple[int, int] | None:
        """One position that nothing at all orders after its earlier access, and that stamp."""
        found = self._ordering.first_unknown(earlier, event.ids.take(positions))
        return None if found is None else (int(positions[found]), int(earlier[found]))

    def _check(self, event: _Event, kind: Kind, other: Kind, among: Array | None) -> None:
        for positions, earlier in self._unsynchronized(event, other, among):
            if (pair := self._unordered(event, positions, earlier)) is not None:
                raise self._race(event, kind, other, *pair)

    def _check_and_add(self, event: _Event, kind: Kind, among: Array | None = None) -> None:
        for other in _CONFLICTS[kind]:
            self._check(event, kind, other, among)
        if kind in self._watched[event.op.operands[0]]:
            parts = (pick(a, among) for a in (event.cells, event.stamps, event.ids))
            event.shadow.stamps[kind].add(*parts)

    def _write(self, event: _Event, was_there: Array, has_won: Array) -> None:
        """A plain store. It supersedes all earlier accesses, or else races with one."""
        stamps = event.shadow.stamps
        for other in list(stamps):
            if other is not Kind.WRITE:
                self._check(event, Kind.WRITE, other, None)
                for side in stamps[other].sides():
                    side[event.cells] = 0
        for positions, earlier in self._unsynchronized(event, Kind.WRITE, None):
            same = was_there.take(positions)
            if (pair := self._unordered(event, positions[~same], earlier[~same])) is not None:
                raise self._race(event, Kind.WRITE, Kind.WRITE, *pair)
            if (pair := self._unordered(event, positions[same], earlier[same])) is not None:
                self._overlap(event, *pair)
            for side in stamps[Kind.WRITE].sides():
                side[event.cells.take(positions[~same])] = 0
        if (is_last := stamps[Kind.WRITE].add(event.cells, event.stamps, event.ids)) is not None:
            at = int((is_last if has_won.all() else has_won).argmin())
            winner = int(event.stamps[(event.cells == event.cells[at]).nonzero()[0][-1]])
            if not has_won[at]:
                raise self._race(event, Kind.WRITE, Kind.WRITE, at, winner)
            self._overlap(event, at, winner)

    def _check_written(self, event: _Event) -> None:
        if (written := event.shadow.written) is not None:
            flags = written.take(event.cells)
            if not flags.all():
                at = int(flags.argmin())
                thread = self._thread(int(event.stamps[at]))[1]
                message = f"{thread} reads {self._element(event, at)[1]}, which no lane has written"
                fix = "write workgroup memory first, unless its initial zero is meant."
                self._warn("W-UNWRITTEN", event.op, message, fix)

    def _element(self, event: _Event, at: int) -> tuple[int | tuple[int, ...], str]:
        """The index of an access, by axis if it has several, and how it is written."""
        named = self.indices.element(event.op, int(event.ids[at]))
        index = named.indices if named else (int(event.cells[at]) % event.buffer.length,)
        return index[0] if len(index) == 1 else index, f"{event.buffer.name}{list(index)}"

    def _thread(self, stamp: int) -> tuple[int, str]:
        """The thread's number in the grid, and its name."""
        group, linear = divmod(stamp >> TIME_BITS, 1 << self._ordering.span)
        name = describe_thread(group, linear, self._batch.launched)
        return group * self._batch.width + linear, name

    def _race(self, event: _Event, kind: Kind, other: Kind, at: int, earlier: int) -> RaceError:
        first, first_name = self._thread(earlier)
        second, name = self._thread(int(event.stamps[at]))
        index, element = self._element(event, at)
        is_near = first // self._batch.width == second // self._batch.width
        error = RaceError(
            f"a race on {element}: {name} {kind.value} it, {first_name} {other.value} it, "
            "and nothing orders the two",
            code="E-RACE",
            fix=f"put a {'barrier' if is_near else 'grid sync'} between them, make both atomic, "
            "or give each lane an element of its own.",
            place=place_of(event.op),
            notes=[self._note(earlier, f"{first_name} {other.value} it here")],
        )
        error.buffer, error.index, error.lanes = event.buffer.name, index, (first, second)
        return error

    def _note(self, stamp: int, message: str) -> Note:
        return Note(message, place_of(self._timeline[stamp & TIME_MASK]))

    def _overlap(self, event: _Event, at: int, earlier: int) -> None:
        name, other = self._thread(int(event.stamps[at]))[1], self._thread(earlier)[1]
        element = self._element(event, at)[1]
        message = f"{name} and {other} store the same value to {element}, in no set order"
        fix = "let one lane store it, or mark the store `stale_ok`."
        self._warn("W-OVERLAP", event.op, message, fix, self._note(earlier, f"{other} stores here"))

    def _warn(self, code: str, op: Operation, message: str, fix: str, *notes: Note) -> None:
        if self._strict:
            raise LaunchError(message, code=code, fix=fix, place=place_of(op), notes=notes)
        if (code, op) not in self._warned:
            self._warned.add((code, op))
            warn(message, code=code, fix=fix, place=place_of(op), notes=notes)


def _order_of(op: Operation) -> Order | None:
    order = op.properties.get("order")
    return order.data if isinstance(order, OrderAttr) else None


def _may_change(op: kernel.AtomicOp, operand: Array) -> Array:
    update = op.update.data
    if update in (Update.NAND, Update.EXCHANGE, Update.ADD_FLOAT):
        return np.ones(len(operand), np.bool_)
    scalar = Scalar.of(op.result)
    changes: Array = operand != scalar.array(Reduction(update).identity(scalar))
    return changes
