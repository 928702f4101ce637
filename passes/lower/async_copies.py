"""Async copies, byte for byte.

A tag is a variable whose value is its pending copy, so the pending copies are known exactly at
each point, and paths that disagree about them are an error. The wait moves the bytes, a
destination word at a time: it shifts two source words into place, and masks the words at the ends.

The source is to be read at the statement. Reading it at the wait is the same unless it changes in
between, which the lowering notices. It then starts again, and copies from that buffer take a
snapshot into SSA values. A thread that needs a longer snapshot than there is fails the launch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from vyre.dialects import program
from vyre.dialects.kernel import Builder, TrapOp, Update, Value, constant_bits
from vyre.dialects.kernel.types import Space
from vyre.dialects.operators import select
from vyre.dialects.scalars import U32, DataType
from vyre.passes.lower import casts
from vyre.passes.lower.buffers import Buffer
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault
from vyre.passes.lower.types import Typed
from vyre.passes.lower.variables import Variable

_LONGEST_SNAPSHOT = 1024
_MOST_PENDING = 1024
_ONES = 0xFFFFFFFF


class _Route(NamedTuple):
    """What is fixed about a pending copy. Its value is the offset, the size and the snapshot."""

    source: Buffer
    destination: Buffer
    is_store: bool
    snapshot_words: int


def _route(value: Typed) -> _Route:
    assert isinstance(value.type.key, _Route)
    return value.type.key


@dataclass
class _Copy:
    """The words of one copy, counted from the first that it touches in the destination."""

    b: Builder
    route: _Route
    offset: Value
    size: Value
    snapshot: Sequence[Value] = ()

    def __post_init__(self) -> None:
        zero, is_store = self.b.constant(0), self.route.is_store
        self.start, self.target = (zero, self.offset) if is_store else (self.offset, zero)
        self.lead = self.target & 3
        self.words = (self.size >> 2) + ((self.size & 3) + self.lead + 3 >> 2)

    def read(self, k: Value) -> Value:
        skew = (self.start & 3) + 4 - self.lead
        first, shift = k + ((self.start >> 2) + (skew >> 2) - 1), (skew & 3) << 3
        low = self._word(first)
        if constant_bits(shift.ssa) == 0:
            return low
        return low >> shift | self._word(first + 1) << 8 << 24 - shift

    def _word(self, index: Value) -> Value:
        if not self.snapshot:
            return self.route.source.word(self.b, index)
        word, position = self.b.constant(0), index - (self.start >> 2)
        for k, kept in enumerate(self.snapshot):
            word = select(position == k, kept, word)
        return word

    def take_snapshot(self, longest: int) -> list[SSAValue]:
        """The source words that a copy of `longest` bytes touches. A longer one traps."""
        b, (source, destination, *_) = self.b, self.route
        if longest > _LONGEST_SNAPSHOT:
            is_long = self.size > _LONGEST_SNAPSHOT
            for buffer, start in ((source, self.start), (destination, self.target)):
                per = buffer.unit.bits // 8
                left = b.length(buffer.ssa).apply("saturating_sub", start / per)
                is_long &= left > _LONGEST_SNAPSHOT // per
            tag = f"a copy of over {_LONGEST_SNAPSHOT} bytes whose source changes before its wait"
            b.exit_if(is_long, TrapOp(tag, self.size.ssa, device_limit=True))
        first = self.start >> 2
        return [source.word(b, first + k).ssa for k in range(self.route.snapshot_words)]

    def _mask(self, k: Value) -> Value:
        tail = _ONES >> ((0 - (self.lead + self.size) & 3) << 3)
        mask = select(k == 0, _ONES << (self.lead << 3), _ONES)
        return select(k < self.words, mask & select(k + 1 == self.words, tail, _ONES), 0)

    def write(self, k: Value, word: Value) -> None:
        b, buffer = self.b, self.route.destination
        index, scalar = k + (self.target >> 2), buffer.unit.scalar
        if buffer.unit.bits == 8:
            first, mask = index.apply("saturating_mul", 4), self._mask(k)
            for n in range(4):
                byte, wanted = (word >> 8 * n).to(scalar), (mask >> 8 * n & 1) != 0
                b.store(buffer.ssa, first.apply("saturating_add", n), byte, wanted)
        elif constant_bits(((self.lead | self.size) & 3).ssa) == 0:
            b.store(buffer.ssa, index, word.to(scalar), k < self.words)
        else:
            # Other threads may own the rest of the word, or be copying the same bytes: clearing
            # and then setting only the bits that need it disturbs neither.
            mask = self._mask(k)
            is_part = (mask != _ONES) & (mask != 0)
            b.store(buffer.ssa, index, word.to(scalar), mask == _ONES)
            b.atomic(Update.AND, buffer.ssa, index, (word | ~mask).to(scalar), is_part)
            b.atomic(Update.OR, buffer.ssa, index, (word & mask).to(scalar), is_part)

    def move(self) -> None:
        source, destination, is_store, _ = self.route
        room = self.b.length(destination.ssa)
        room = (room >> 2) + 1 if destination.unit.bits == 8 else room
        count = self.words.apply("min", room.apply("saturating_sub", self.target >> 2))

        def step(k: Value) -> None:
            k = count - 1 - k if is_store and source is destination else k
            self.write(k, self.read(k))

        self.b.for_(0, count, step)


def _folding(cx: Lowering) -> Builder:
    return Builder(cx.b.point, cx.b.location)


def _tag(cx: Lowering, name: str) -> Variable | None:
    if not name:
        raise Fault("E-ASYNC-TAG", "the async tag is empty", "give the copy a tag.")
    return cx.frame.names.get(("tag", name))


def _longest(size: SSAValue, *buffers: Buffer) -> int:
    """The most bytes that a copy can take from its source."""
    fixed = [x.layout.count * x.unit.bits // 8 for x in buffers if not x.space.is_global]
    return min([_ONES if (length := constant_bits(size)) is None else length, *fixed])


def _start(cx: Lowering, op: program.AsyncLoadOp | program.AsyncStoreOp) -> None:
    tag = _tag(cx, op.tag.data)
    assert tag is not None
    if tag.value is not None:
        raise Fault("E-ASYNC-TAG", f"the copy {tag.name!r} is still pending")
    tag.type = None  # stays so if this copy is at fault, which spares its wait a report
    if len(cx.variables.pending) >= _MOST_PENDING:
        message = f"more than {_MOST_PENDING:,} async copies are pending"
        raise Fault(UNSUPPORTED, message, "wait for some before starting others.")
    source, destination = cx.buffer(op.source.data), cx.buffer(op.destination.data)
    require_writable(destination)
    b = _folding(cx)
    offset, size = (casts.index(b, cx.value(x), "an async copy") for x in (op.offset, op.size))
    longest = _longest(size, source, destination)
    words = (min(longest, _LONGEST_SNAPSHOT) + 6) // 4 if source.op in cx.changing else 0
    route = _Route(source, destination, isinstance(op, program.AsyncStoreOp), words)
    snapshot = _Copy(b, route, b[offset], b[size]).take_snapshot(longest) if words else []
    tag.type = DataType("a pending copy").variant(key=route, words=(U32.type,) * (2 + words))
    cx.variables.assign(tag, Typed(tag.type, (offset, size, *snapshot)))


def _wait(cx: Lowering, op: program.AsyncWaitOp) -> None:
    tag = _tag(cx, op.tag.data)
    if tag is None or (value := tag.value) is None:
        if tag is None or tag.type is not None or not cx.findings.count:
            raise Fault("E-ASYNC-TAG", f"no copy {op.tag.data!r} is pending")
        return
    cx.variables.assign(tag, None)
    b, route = _folding(cx), _route(value)
    note_write(cx, route.destination)
    offset, size, *snapshot = (b[word] for word in value.words)
    _Copy(b, route, offset, size, snapshot).move()


def _unread_sources(cx: Lowering) -> list[Buffer]:
    routes = map(_route, cx.variables.pending.values())
    return [route.source for route in routes if not route.snapshot_words]


def require_writable(buffer: Buffer) -> None:
    if buffer.space is Space.READ:
        raise Fault("E-READ-ONLY", f"{buffer.name!r} is {buffer.op.access.data}")


def note_write(cx: Lowering, buffer: Buffer) -> None:
    """Check that a buffer may be written now."""
    require_writable(buffer)
    buffer.is_written = True
    if cx.variables.pending and buffer in _unread_sources(cx):
        cx.exposed.add(buffer)


def note_synchronisation(cx: Lowering) -> None:
    """From here, other threads may write what this thread's pending copies have yet to read."""
    cx.exposed.update(_unread_sources(cx))


def require_landed(cx: Lowering, op: Operation, *, whole_thread: bool) -> None:
    """Report the copies that are pending as a thread ends, or as a function does."""
    for tag in cx.variables.pending:
        if whole_thread or cx.frame.names.get(("tag", tag.name)) is tag:
            cx.report(op, Fault("E-ASYNC-TAG", f"nothing waits for the copy {tag.name!r}"))


HANDLERS: dict[type, Handler] = {
    program.AsyncLoadOp: _start,
    program.AsyncStoreOp: _start,
    program.AsyncWaitOp: _wait,
}
