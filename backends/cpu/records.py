"""A layer of the LLVM emitter: loads of neighbouring elements, made as one.

The fields of a record are loaded from `a[i]`, `a[i + 1]`, … with no write between. One bounds check
then serves them all. A gang loads each lane's record whole and transposes them, which costs less
than a gather for each field. If a record is not wholly inside, each load is made by itself.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from xdsl.ir import Block

from vyre.backends.cpu.memory import MOST_FIELDS, MemoryEmitter
from vyre.backends.cpu.spellings import element_type, shaped
from vyre.backends.cpu.values import LIKELY, vector_constant
from vyre.dialects import kernel
from vyre.dialects.base import ops_in
from vyre.dialects.scalars import BOOL, U32
from vyre.passes.analysis.affine import WORD, linear
from vyre.passes.analysis.kinds import KINDS, PURE, Kind

Record = dict[kernel.LoadOp, int]
"""Loads in program order, each with its distance from the first."""


def _is_field(op: kernel.LoadOp) -> bool:
    element, space, _ = op.layout
    is_plain = not op.is_atomic and op.result.first_use is not None
    return is_plain and element.bits >= 32 and space is not kernel.Space.PRIVATE


def _records_in(block: Block) -> Iterator[Record]:
    open_records: dict[Hashable, tuple[int, Record]] = {}
    for op in ops_in(block):
        if type(op) is kernel.LoadOp and _is_field(op):
            terms, offset = linear(op.index)
            first, record = open_records.get(key := (op.buffer, op.mask, terms), (offset, {}))
            distance = (offset - first + WORD // 2) % WORD - WORD // 2
            if any(abs(distance - other) >= MOST_FIELDS for other in record.values()):
                first, record, distance = offset, {}, 0
            open_records[key], record[op] = (first, record), distance
            if len(record) == 2:
                yield record
        elif KINDS[type(op)] not in (*PURE, Kind.LOAD) or getattr(op, "is_atomic", False):
            open_records.clear()


class RecordEmitter(MemoryEmitter):
    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self._records: dict[kernel.LoadOp, Record] = {}
        self._loaded: set[kernel.LoadOp] = set()

    def block(self, block: Block) -> None:
        self._records |= {next(iter(record)): record for record in list(_records_in(block))}
        super().block(block)

    def emit_load(self, op: kernel.LoadOp) -> None:
        record = self._records.get(op)
        if record is not None and self._suits(record):
            self._load_record(op, record)
            self._loaded.update(record)
        elif op not in self._loaded:
            super().emit_load(op)

    def _suits(self, record: Record) -> bool:
        """Whether all are scalars, or all would be gathers."""
        if all(self.lanes_of(op.result) == 1 for op in record):
            return True
        indices = [op.index for op in record]
        return not any(
            self.stride(x) == 0 or self.strides.is_likely_consecutive(x) for x in indices
        )

    def _load_record(self, op: kernel.LoadOp, record: Record) -> None:
        lanes, lowest, element = self.lanes_of(op.result), min(record.values()), op.layout.element
        span, index = max(record.values()) - lowest + 1, self.shape(op.index, lanes)
        mask = self.number(1, lanes, BOOL) if op.mask is None else self.shape(op.mask, lanes)

        def index_at(distance: int) -> str:
            return self.apply("add", U32, lanes, index, self.number(distance % WORD, lanes))

        starts = self.starts[op.buffer, span]
        if lanes == 1:
            start = index_at(lowest)
            fits = self.apply("lt", U32, 1, start, self.apply("select", U32, 1, mask, starts, "0"))
        else:  # An idle lane takes the first record.
            start = self.apply("select", U32, lanes, mask, index_at(lowest), "zeroinitializer")
            outside = self.apply("ge", U32, lanes, start, self.splat(starts, "i32"))
            fits = self.let(f"icmp eq i{lanes} {self.lane_bits(outside)}, 0")
        type = shaped(element_type(element), lanes)
        end, apart = self.join("end", *[type] * len(record)), self.fresh("b")
        self.go_on_if(fits, apart, LIKELY)
        fields = self._fields(op, start, span, lanes)
        picked = [fields[distance - lowest] for distance in record.values()]
        self.jump(end, *(self.masked(op, x) if lanes > 1 else x for x in picked))
        self.label(apart)
        load = self.load_gathered if lanes > 1 else self.load_checked
        self.jump(end, *[load(op, index_at(distance)) for distance in record.values()])
        for each, name in zip(record, self.land(end), strict=True):
            self.define(each.result, name)

    def _fields(self, op: kernel.LoadOp, start: str, span: int, lanes: int) -> list[str]:
        """Each of `span` elements from a start that is inside, as a scalar or for all lanes."""
        type, alignment = element_type(op.layout.element), op.layout.element.bits // 8
        if lanes == 1:
            first = self.address(op, start)
            addresses = [
                self.let(f"getelementptr {type}, ptr {first}, i64 {k}") for k in range(span)
            ]
            return [self.let(f"load {type}, ptr {x}, align {alignment}") for x in addresses]
        rows, size = [], span
        for lane in range(lanes):
            address = self.address(
                op, self.let(f"extractelement <{lanes} x i32> {start}, i32 {lane}")
            )
            rows.append(self.let(f"load <{span} x {type}>, ptr {address}, align {alignment}"))

        def shuffled(a: str, b: str, order: range) -> str:
            operands = f"<{size} x {type}> {a}, <{size} x {type}> {b}"
            return self.let(
                f"shufflevector {operands}, <{len(order)} x i32> {vector_constant(order)}"
            )

        while len(rows) > 2:
            rows = [shuffled(rows[k], rows[k + 1], range(2 * size)) for k in range(0, len(rows), 2)]
            size *= 2
        return [shuffled(rows[0], rows[1], range(k, 2 * size, span)) for k in range(span)]
