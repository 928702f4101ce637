"""Decoding a blob to `vyre.program`. Each op's location is the offset of its first byte."""

from __future__ import annotations

from blake3 import blake3
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from vyre.common.errors import InputError
from vyre.dialects import program
from vyre.dialects.program.opaque import LITERAL_KINDS, objection_to
from vyre.dialects.scalars import BY_NAME
from vyre.frontends.wire import declarations
from vyre.frontends.wire.codecs import (
    FLAG,
    LEB,
    LEB32,
    LSTR,
    MAX_BLOB_BYTES,
    U8,
    U16,
    Cursor,
    Fault,
    exactly,
)
from vyre.frontends.wire.declarations import Fields
from vyre.frontends.wire.layouts import (
    ARGUMENT_COUNT,
    EXPRESSIONS,
    OPAQUE_TAG,
    STATEMENT_COUNT,
    STATEMENTS,
    SUBGROUP_ADD,
    Child,
    Layout,
    Property,
)

_STATEMENTS = {layout.tag: layout for layout in STATEMENTS}
_EXPRESSIONS = {layout.tag: layout for layout in EXPRESSIONS}
_EXPRESSIONS_OF_0_6_1 = {**_EXPRESSIONS, SUBGROUP_ADD.tag: SUBGROUP_ADD}


def from_wire(blob: bytes | bytearray | memoryview, name: str = "<blob>") -> ModuleOp:
    """The program in a blob of version 4, 5 or 6, not validated. Messages call the blob `name`."""
    if not isinstance(blob, bytes | bytearray | memoryview):
        raise InputError(
            f"a blob is bytes, not {type(blob).__name__}",
            code="E-WIRE",
            fix="pass the file's bytes, or give its path to `vyre.load`.",
        )
    data = bytes(blob)
    version = _read_header(Cursor(data, name, len(data)))
    reader = _Reader(data, name, version, _EXPRESSIONS)
    try:
        return reader.module()
    except InputError as error:
        if version != 4 or not reader.met_reduction:
            raise
        try:  # Only the bytes tell the two meanings of version 4 apart.
            return _Reader(data, name, version, _EXPRESSIONS_OF_0_6_1).module()
        except InputError:
            raise error from None


def _read_header(cursor: Cursor) -> int:
    """Check the header and the digest, and return the version."""
    data = cursor.data
    if len(data) > MAX_BLOB_BYTES:
        cursor.fail(Fault.LimitExceeded, "the blob is larger than 64 MiB", MAX_BLOB_BYTES)
    if not declarations.MAGIC.startswith(data[:4]):
        cursor.fail(Fault.MagicMismatch, f"a blob starts with b'VYRE', not {data[:4]!r}")
    cursor.take(4)
    if (version := U16.read(cursor)) not in (4, 5, 6):
        cursor.fail(Fault.VersionMismatch, f"expected version 4, 5 or 6, found {version}", 4)
    if len(data) < declarations.HEADER_BYTES:
        cursor.fail(Fault.TruncatedPayload, "the blob ends within its header", len(data))
    exactly(U16, declarations.FLAGS, "the word of flags").read(cursor)
    if cursor.take(32) != blake3(memoryview(data)[declarations.HEADER_BYTES :]).digest():
        cursor.fail(Fault.IntegrityMismatch, "the digest is not that of the body", 8)
    return version


class _Reader:
    """One attempt at a blob's body."""

    def __init__(self, data: bytes, name: str, version: int, expressions: dict[int, Layout]):
        self.cursor = Cursor(data, name, len(data), declarations.HEADER_BYTES)
        self.version = version
        self.expressions = expressions
        self.met_reduction = False
        self._file, self._no_line = StringAttr(name), IntAttr(0)

    def module(self) -> ModuleOp:
        cursor = self.cursor
        kernel = cursor.within(cursor.end - cursor.position, "the blob", lambda _: self._kernel())
        return ModuleOp([kernel])

    def _location(self, offset: int) -> FileLineColLoc:
        return FileLineColLoc(self._file, self._no_line, IntAttr(offset))

    def _kernel(self) -> program.KernelOp:
        cursor, body = self.cursor, Block()
        start, records = cursor.position, declarations.RECORD_COUNT.read(cursor)
        if records == 0:
            cursor.fail(Fault.TruncatedPayload, "the metadata record is missing", start)
        exactly(LSTR, declarations.METADATA_NAME, "the first record", Fault.UnknownOp).read(cursor)
        length = declarations.RECORD_LENGTH.read(cursor)
        fields, metadata = cursor.within(length, "the metadata", self._metadata)
        declarations.NO_OPERANDS.read(cursor)
        statements = [self._record(body) for _ in range(records - 1)]
        buffers = self._buffers(metadata)
        if body.first_op is None:
            body.add_ops(buffers)
        else:
            body.insert_ops_before(buffers, body.first_op)
        return program.KernelOp(
            body=body,
            version=4 if self.version == 4 else 6,
            unwrapped={type(op) for op in statements} != {program.RegionOp},
            **fields,
        ).at(self._location(start))

    def _metadata(self, cursor: Cursor) -> tuple[Fields, list[tuple[int, Fields]]]:
        """The kernel's fields, and those of each buffer with their offset."""
        start = cursor.position
        if cursor.take(len(declarations.METADATA_MARKER)) != declarations.METADATA_MARKER:
            cursor.fail(Fault.InvalidDiscriminant, "the metadata lacks its marker", start)
        fields = declarations.KERNEL.read(cursor)
        buffer = declarations.buffer_metadata(self.version)
        count = declarations.BUFFER_COUNT.read(cursor)
        return fields, [(cursor.position, buffer.read(cursor)) for _ in range(count)]

    def _buffers(self, metadata: list[tuple[int, Fields]]) -> list[program.BufferOp]:
        cursor, buffers = self.cursor, []
        exactly(LEB, len(metadata), "the number of regions").read(cursor)
        for position, (offset, fields) in enumerate(metadata):
            complete = declarations.buffer_region(position, fields).read(cursor)
            buffers.append(program.BufferOp(**complete).at(self._location(offset)))
        for number in declarations.output_set(buffers):
            exactly(LEB32, number, "a number of the output set").read(cursor)
        return buffers

    def _record(self, block: Block) -> Operation:
        cursor = self.cursor
        start, name = cursor.position, LSTR.read(cursor)
        length = declarations.RECORD_LENGTH.read(cursor)
        first = cursor.position
        op = cursor.within(length, "a record", lambda _: self._op(_STATEMENTS, block))
        declarations.NO_OPERANDS.read(cursor)
        if name != (expected := _STATEMENTS[cursor.data[first]].record_name(op)):
            cause = f"a record named {name!r:.80} holds a {expected!r:.80}"
            cursor.fail(Fault.InvalidDiscriminant, cause, start)
        return op

    def _op(self, layouts: dict[int, Layout], block: Block) -> Operation:
        """Append a statement or an expression to the block, after the ops of its operands."""
        cursor, is_statement = self.cursor, layouts is _STATEMENTS
        cursor.descend()
        start, tag = cursor.position, U8.read(cursor)
        if (layout := layouts.get(tag)) is None:
            what = "statement" if is_statement else "expression"
            cursor.fail(Fault.InvalidDiscriminant, f"{tag} is the tag of no {what}", start)
        self.met_reduction |= layout.op is program.ReduceOp
        properties, regions = dict(layout.implied), []
        operands: list[SSAValue] = []
        for field in layout.fields:
            if isinstance(field, Property):
                if (value := field.codec.read(cursor)) is not None:
                    properties[field.name] = field.attribute(value)
            elif field is Child.STATEMENTS:
                regions.append(Region(inner := Block()))
                for _ in range(STATEMENT_COUNT.read(cursor)):
                    self._op(_STATEMENTS, inner)
            else:
                for _ in range(self._operand_count(field)):
                    operands.append(self._op(self.expressions, block).results[0])
        op = layout.op.create(
            operands=operands,
            result_types=() if is_statement else (program.EXPR,),
            properties=properties,
            regions=regions,
            location=self._location(start),
        )
        if tag == OPAQUE_TAG:
            op = self._resolve_opaque(op, start)
        block.add_op(op)
        cursor.depth -= 1
        return op

    def _operand_count(self, field: Child) -> int:
        if field is Child.EXPRESSION:
            return 1
        return (ARGUMENT_COUNT if field is Child.EXPRESSIONS else FLAG).read(self.cursor)

    def _resolve_opaque(self, op: Operation, start: int) -> Operation:
        """A built-in kind is a literal; any other must be registered."""
        assert isinstance(op, program.OpaqueExpressionOp | program.OpaqueStatementOp)
        kind, payload = op.kind.data, op.payload.data
        if op.results and kind in LITERAL_KINDS:
            if len(payload) != 8:
                cause = f"a {kind} has 8 bytes, not {len(payload)}"
                self.cursor.fail(Fault.InvalidDiscriminant, cause, start)
            bits, scalar = int.from_bytes(payload, "little"), BY_NAME[LITERAL_KINDS[kind]]
            return program.LiteralOp(bits, scalar).at(op.location)
        if objection := objection_to(kind, payload):
            self.cursor.fail(Fault.UnknownOp, objection, start)
        return op
