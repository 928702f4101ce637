"""Encoding `vyre.program` as a blob, and the fingerprint of a program."""

from __future__ import annotations

from collections.abc import Sequence

from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from vyre.common.errors import InputError
from vyre.dialects import program as ops
from vyre.dialects.verifier import verify
from vyre.frontends.wire import declarations
from vyre.frontends.wire.codecs import LEB, LSTR, MAX_BLOB_BYTES, STR, U16, U32, UnfitError, raw
from vyre.frontends.wire.layouts import EXPRESSIONS
from vyre.frontends.wire.narrowing import narrowed
from vyre.frontends.wire.trees import Tree, TreeEncoder, blaming, layout_of


def to_wire(program: ModuleOp, version: int | None = None) -> bytes:
    """The program as a blob of version 4 or 6: by default, the version that its kernel states.

    That is 6 if it was read from version 5 or 6, and 4 otherwise. The program is not validated.
    """
    if version not in (None, 4, 6):
        raise InputError(
            f"version {version!r} cannot be written", code="E-ENCODE", fix="ask for 4 or 6."
        )
    kernel = _only_kernel(program)
    return _blob(kernel, kernel.buffers, TreeEncoder(kernel), version or kernel.version.data)


def fingerprint(program: ModuleOp) -> str:
    """Rust vyre's kernel id: the BLAKE3 of the blob of a normalised copy, in hexadecimal.

    The order of the buffers and of commutative operands, and blocks that declare nothing, do not
    change it.
    """
    kernel = _only_kernel(program)
    with blaming(kernel):
        buffers = sorted(
            kernel.buffers, key=lambda b: STR.write(b.label.data) + U32.write(b.binding.data)
        )
    return blake3(_blob(kernel, buffers, _Normalizer(kernel), kernel.version.data)).hexdigest()


class _Normalizer(TreeEncoder):
    """Encodes the fingerprint's normal form."""

    # The operands of these are sorted. The other commutative operators only put a literal last.
    _EXACT = frozenset(
        {"wrapping_add", "saturating_add", "saturating_mul", "abs_diff", "eq", "ne"}
        | {"and", "or", "xor", "logical_and", "logical_or"}
    )
    _COMMUTATIVE = _EXACT | {"add", "mul", "min", "max"}
    _LITERAL_TAGS = frozenset(layout.tag for layout in EXPRESSIONS if layout.op is ops.LiteralOp)

    def statements(self, block: Block, level: int) -> list[Tree]:
        return [inner for tree in super().statements(block, level) for inner in _spliced(tree)]

    def assemble(self, op: Operation, operands: list[Tree], bodies: list[list[Tree]]) -> Tree:
        if type(op) is ops.ApplyOp and op.operator.data in self._COMMUTATIVE:
            literals = [tree.data[0] in self._LITERAL_TAGS for tree in operands]
            if literals == [True, False]:
                operands = operands[::-1]
            elif all(literals) or (not any(literals) and op.operator.data in self._EXACT):
                operands = sorted(operands, key=lambda tree: tree.data)
        return super().assemble(op, operands, bodies)


def _spliced(tree: Tree) -> Sequence[Tree]:
    """The statements of a block that declares nothing; any other statement as it is."""
    is_block = type(tree.op) is ops.BlockOp
    declares = any(type(inner.op) is ops.LetOp for inner in tree.body)
    return tree.body if is_block and not declares else [tree]


def _only_kernel(program: ModuleOp) -> ops.KernelOp:
    if not isinstance(program, ModuleOp):
        raise InputError(
            f"a program is a module, not {type(program).__name__}",
            code="E-ENCODE",
            fix="pass what `vyre.load` returns, or a kernel's `.program`.",
        )
    kernel = ops.kernel_of(program)
    verify(program)
    for op in program.ops:
        if op is not kernel:
            with blaming(op):
                raise UnfitError("a blob is one kernel and nothing else")
    return narrowed(kernel)


def _blob(
    kernel: ops.KernelOp, buffers: Sequence[ops.BufferOp], encoder: TreeEncoder, version: int
) -> bytes:
    entries = [_buffer(buffer, position, version) for position, buffer in enumerate(buffers)]
    records = _records(kernel, encoder)
    with blaming(kernel):
        fields = {
            "op_id": None if kernel.op_id is None else kernel.op_id.data,
            "workgroup": kernel.workgroup.data,
            "non_composable": kernel.non_composable is not None,
        }
        count = declarations.BUFFER_COUNT.write(len(buffers))
        metadata = [declarations.METADATA_MARKER, declarations.KERNEL.write(fields), count]
        metadata += (entry for entry, _ in entries)
        body = b"".join(
            [
                declarations.RECORD_COUNT.write(1 + len(records)),
                _record(declarations.METADATA_NAME, b"".join(metadata)),
                *records,
                count,
                *(region for _, region in entries),
                *map(LEB.write, declarations.output_set(buffers)),
            ]
        )
        if declarations.HEADER_BYTES + len(body) > MAX_BLOB_BYTES:
            raise UnfitError("it would be larger than 64 MiB")
    header = declarations.MAGIC + U16.write(version) + U16.write(declarations.FLAGS)
    return header + blake3(body).digest() + body


def _buffer(buffer: ops.BufferOp, position: int, version: int) -> tuple[bytes, bytes]:
    """A buffer's entries in the metadata and in the region section."""
    fields = declarations.fields_of(buffer)
    with blaming(buffer):
        if (access := buffer.access.data) in (ops.Access.PRIVATE, ops.Access.CONSTANT):
            what = "local array" if access is ops.Access.PRIVATE else "table"
            raise UnfitError(
                f"the format has no {access} memory for the {what} {buffer.label.data!r}",
                "pass a buffer in its place, or keep the program as text.",
            )
        if version < 6 and declarations.needs_version_6(fields):
            raise UnfitError(
                "version 4 has no `use`, `bytes_extraction` or `where`",
                "write `version 6` on the kernel, or ask for that version.",
            )
        metadata = declarations.buffer_metadata(version).write(fields)
        return metadata, declarations.buffer_region(position, fields).write(fields)


def _records(kernel: ops.KernelOp, encoder: TreeEncoder) -> list[bytes]:
    """The top-level statements, in the root region that Rust vyre's validator asks for."""
    kinds = {type(op) for op in kernel.body.ops} - {ops.BufferOp}
    if kernel.unwrapped is not None or kinds == {ops.RegionOp}:
        statements = encoder.statements(kernel.body, 1)
    else:
        inner = encoder.statements(kernel.body, 2)
        root = ops.RegionOp(declarations.ROOT_REGION, Block()).at(kernel.location)
        with blaming(kernel):
            statements = [encoder.assemble(root, [], [inner])]
    return list(map(_statement_record, statements))


def _statement_record(tree: Tree) -> bytes:
    with blaming(tree.op):
        return _record(layout_of(tree.op).record_name(tree.op), tree.data)


def _record(name: str, payload: bytes) -> bytes:
    framed = raw(declarations.RECORD_LENGTH).write(payload)
    return LSTR.write(name) + framed + declarations.NO_OPERANDS.write(0)
